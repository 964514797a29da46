"""A normalised proposal g, and the log ratios log q - log g on both sides of the bridge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.sobol import normal_log_density
from pymc_bridge.core.proposals.maps.base import Composition, Map
from pymc_bridge.core.proposals.maps.tails import HeavyTails


class Marginal(Protocol):
    """A distribution of the globals, which is sampled by transforming standard normal inputs."""

    @property
    def n_inputs(self) -> int: ...

    def sample(self, z: Array) -> tuple[Array, Array]:
        """The points, and the log density at each."""

    def log_density(self, theta: Array) -> Array: ...


class Average(Protocol):
    """Averages the ratio over a group of moves of the locals' inputs that keep those standard normal."""

    def __call__(self, density: Density, conditional: Map, z: Array, first: Array | None) -> Array:
        """`first` is the log ratio at `z` itself, if it is known."""

    def elementwise(self) -> Map:
        """The map that comes between the inputs and the conditional."""


@dataclass(frozen=True)
class Flow:
    """The image of a standard normal under a map."""

    transport: Map
    n_inputs: int

    def sample(self, z: Array) -> tuple[Array, Array]:
        theta, log_det = self.transport.forward(z)
        return theta, normal_log_density(z) - log_det

    def log_density(self, theta: Array) -> Array:
        z, log_det = self.transport.inverse(theta)
        return normal_log_density(z) - log_det


@dataclass(frozen=True)
class JointAverage:
    """With `mirror`, over the two signs of the inputs (Warp-III, Meng and Schilling 2002), which cancels odd misfit."""

    mirror: bool
    margins: Map = Composition()

    def elementwise(self) -> Map:
        return self.margins

    def __call__(self, density: Density, conditional: Map, z: Array, first: Array | None) -> Array:
        def log_ratio(inputs: Array) -> Array:
            x, log_det = Composition([conditional, self.margins]).forward(inputs)
            return density.value(x) + log_det - normal_log_density(z)

        first = log_ratio(z) if first is None else first
        return np.logaddexp(first, log_ratio(-z)) - np.log(2) if self.mirror else first


@dataclass(frozen=True)
class Proposal:
    """The globals come from `marginal`, and the locals from the map that `conditional` gives at those globals.

    A flow for all coordinates has no globals, and a mixture for all of them has no locals.
    """

    size: int
    globals: Array
    marginal: Marginal
    conditional: Callable[[Array], Map]
    average: Average
    footprint: int  # numbers held in memory for each point
    tails: HeavyTails | None = None  # the first map of the leading inputs

    @classmethod
    def of_flow(cls, transport: Map, size: int, mirror: bool, tails: HeavyTails | None = None) -> "Proposal":
        transport = transport if tails is None else Composition([transport, tails])
        return cls(
            size, np.zeros(0, int), Flow(Composition(), 0), lambda _: transport, JointAverage(mirror), size, tails
        )

    @classmethod
    def of_marginal(cls, marginal: Marginal, size: int, footprint: int) -> "Proposal":
        return cls(size, np.arange(size), marginal, _NoLocals, JointAverage(False), footprint)

    def as_marginal(self) -> "Proposal":
        """With all coordinates as its globals, and no averaging."""
        return self.of_marginal(_Whole(self), self.size, self.footprint)

    @property
    def n_inputs(self) -> int:
        return self.marginal.n_inputs + self.size - len(self.globals)

    def sample(self, z: Array) -> tuple[Array, Array]:
        """The images of standard normal inputs, and log g there, without any averaging."""
        theta, log_marginal = self.marginal.sample(z[:, : self.marginal.n_inputs])
        return self.completed(theta, log_marginal, z[:, self.marginal.n_inputs :])

    def completed(self, theta: Array, log_marginal: Array, local: Array) -> tuple[Array, Array]:
        """The points with some globals and inputs of the locals, and log g there."""
        x, log_det = self._locals(theta).forward(local)
        return x, log_marginal + normal_log_density(local) - log_det

    def local_inputs(self, x: Array) -> tuple[Array, Array]:
        """The inputs that give the locals of some points, and log g there."""
        theta = x[:, self.globals]
        local, log_det = self._locals(theta).inverse(x)
        return local, self.marginal.log_density(theta) + normal_log_density(local) - log_det

    def unaveraged_log_ratios(self, draws: Draws) -> Array:
        return np.nan_to_num(draws.log_density - self.local_inputs(draws.x)[1], nan=np.inf, posinf=np.inf)

    def log_ratios_at_points(self, z: Array, density: Density) -> Array:
        theta, log_marginal = self.marginal.sample(z[:, : self.marginal.n_inputs])
        ratios = self.average(density, self.conditional(theta), z[:, self.marginal.n_inputs :], None) - log_marginal
        return np.where(ratios < np.inf, ratios, -np.inf)

    def log_ratios_at_draws(self, draws: Draws, density: Density) -> Array:
        theta = draws.x[:, self.globals]
        conditional = self.conditional(theta)
        local, log_det = Composition([conditional, self.average.elementwise()]).inverse(draws.x)
        first = draws.log_density + log_det - normal_log_density(local)
        ratios = self.average(density, conditional, local, first) - self.marginal.log_density(theta)
        return np.where(np.isnan(ratios), np.inf, ratios)  # a draw beyond the proposal's reach

    def _locals(self, theta: Array) -> Map:
        return Composition([self.conditional(theta), self.average.elementwise()])


@dataclass(frozen=True)
class _Whole:
    proposal: Proposal

    @property
    def n_inputs(self) -> int:
        return self.proposal.n_inputs

    def sample(self, z: Array) -> tuple[Array, Array]:
        return self.proposal.sample(z)

    def log_density(self, theta: Array) -> Array:
        return self.proposal.local_inputs(theta)[1]


@dataclass(frozen=True)
class _NoLocals:
    theta: Array

    def forward(self, z: Array) -> tuple[Array, Array]:
        return self.theta, np.zeros(len(z))

    def inverse(self, x: Array) -> tuple[Array, Array]:
        return x[:, :0], np.zeros(len(x))
