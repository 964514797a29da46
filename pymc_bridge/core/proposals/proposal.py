"""A normalised proposal g, and the log ratios log q - log g on both sides of the bridge."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.sobol import normal_log_density
from pymc_bridge.core.proposals.maps.base import Composition, Map
from pymc_bridge.core.proposals.maps.tails import HeavyTails


@dataclass(frozen=True)
class Proposal:
    """`outer` gives the globals, and `inner` all coordinates at those globals.

    With `mirror`, q is averaged over the two signs of the inner part (Warp-III, Meng and
    Schilling 2002), which cancels whatever is odd in the misfit.
    """

    size: int
    inner: Callable[[Array], Map]
    mirror: bool
    globals: Array
    outer: Map
    footprint: int  # numbers held in memory for each point
    tails: HeavyTails | None = None  # the first map of the leading coordinates

    @classmethod
    def flat(cls, whole: Map, size: int, mirror: bool, tails: HeavyTails | None = None) -> "Proposal":
        whole = whole if tails is None else Composition([whole, tails])
        return cls(size, lambda _: whole, mirror, np.zeros(0, int), Composition(), size, tails)

    def transport(self, z: Array) -> tuple[Array, Array]:
        """The images of standard normal points, and log g there."""
        theta, outer_log_det = self.outer.forward(z[:, : len(self.globals)])
        x, log_det = self.inner(theta).forward(z[:, len(self.globals) :])
        return x, normal_log_density(z) - outer_log_det - log_det

    def log_ratios_at_points(self, z: Array, density: Density) -> Array:
        theta, outer_log_det = self.outer.forward(z[:, : len(self.globals)])
        inner, local = self.inner(theta), z[:, len(self.globals) :]
        pulled = self._symmetrise(_pull_back(density, inner, local), density, inner, local)
        ratios = pulled + outer_log_det - normal_log_density(z)
        return np.where(ratios < np.inf, ratios, -np.inf)

    def log_ratios_at_draws(self, draws: Draws, density: Density) -> Array:
        theta = draws.x[:, self.globals]
        outer_z, outer_log_det = self.outer.inverse(theta)
        inner = self.inner(theta)
        local, log_det = inner.inverse(draws.x)
        pulled = self._symmetrise(draws.log_density + log_det, density, inner, local)
        ratios = pulled + outer_log_det - normal_log_density(np.hstack([outer_z, local]))
        return np.where(np.isnan(ratios), np.inf, ratios)  # a draw beyond the proposal's reach

    def _symmetrise(self, pulled: Array, density: Density, inner: Map, local: Array) -> Array:
        if not self.mirror:
            return pulled
        return np.logaddexp(pulled, _pull_back(density, inner, -local)) - np.log(2)


def _pull_back(density: Density, inner: Map, z: Array) -> Array:
    x, log_det = inner.forward(z)
    return density.value(x) + log_det
