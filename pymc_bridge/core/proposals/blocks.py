"""Blocks of locals that are independent given the globals, each integrated on its own.

Their errors then add, where those of a joint sample multiply. One evaluation of the density's
factors moves all blocks at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse, special

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.maps.base import Map
from pymc_bridge.core.proposals.maps.margins import SinhArcsinh

N_PROBES, N_CHECKS = 2, 16
# In nats: the most by which a block's sum may change when only other blocks move.
ADDITIVE = 1e-8
LATTICE_SCALE = 1.05


@dataclass(frozen=True)
class Blocks:
    of_local: Array
    factor_adder: sparse.csr_array  # (factor, block), with one more column for the factors of no block
    local_adder: sparse.csr_array  # (local, block)

    @property
    def footprint(self) -> int:
        return int(self.factor_adder.shape[0]) // 2

    @property
    def largest(self) -> int:
        return int(np.bincount(self.of_local).max())


def find_blocks(
    of_local: Array, locals_: Array, draws: Draws, density: Density, rng: np.random.Generator
) -> Blocks | None:
    """Which block each factor of the density reads. None if some factor reads two, as a summed likelihood does."""
    n_blocks, log_factors = int(of_local.max()) + 1, density.log_factors
    if log_factors is None or n_blocks < 2:
        return None

    def mixed(base: Array, other: Array, moved_blocks: Array) -> Array:
        x = np.tile(base, (len(moved_blocks), 1))
        x[:, locals_] = np.where(moved_blocks[:, of_local], other[locals_], base[locals_])
        return x

    def pairs(n: int) -> Array:
        return draws.x[rng.integers(len(draws), size=(n, 2))]

    # Each probe moves the blocks whose number, counted from 1, has one bit set.
    bits = 2 ** np.arange(n_blocks.bit_length())
    moved = np.arange(1, n_blocks + 1) & bits[:, None] > 0
    changed = [log_factors(mixed(base, other, moved)) != log_factors(base[None]) for base, other in pairs(N_PROBES)]
    of_factor = (bits @ np.any(changed, 0) - 1) % (n_blocks + 1)
    blocks = Blocks(of_local, _adder(of_factor, n_blocks + 1), _adder(of_local, n_blocks))
    for base, other in pairs(N_CHECKS):
        half = rng.random(n_blocks) < 0.5
        x = mixed(base, other, np.array([half & False, half | True, half, ~half]))
        none, every, some, rest = density.factor_sums(x, blocks.factor_adder)
        half = np.r_[half, False]
        expected = np.where(half, every, none), np.where(half, none, every)
        if not np.allclose([some, rest], expected, rtol=0, atol=ADDITIVE) or abs(every[-1] - none[-1]) > ADDITIVE:
            return None
    return blocks


def _adder(groups: Array, n_groups: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)), (len(groups), n_groups))


class Orbit(Map, Protocol):
    """An elementwise map of standard normal inputs, with a group of moves of those inputs."""

    def images(self, z: Array) -> Iterator[tuple[Array, Array]]:
        """For each move, the mapped points and minus the log density of each element."""


@dataclass(frozen=True)
class BlockAverage:
    blocks: Blocks
    orbit: Orbit

    def elementwise(self) -> Map:
        return self.orbit

    def __call__(self, density: Density, conditional: Map, z: Array, first: Array | None) -> Array:
        log_ratios = []
        for y, log_weights in self.orbit.images(z):
            x, log_det = conditional.forward(y)  # affine, so the determinant is the same for every move
            sums = density.factor_sums(x, self.blocks.factor_adder)
            sums[:, :-1] += log_weights @ self.blocks.local_adder
            log_ratios.append(sums)
        ratios = np.array(log_ratios)
        top = np.nan_to_num(ratios.max(0), neginf=0)
        total = (top + np.log(np.exp(ratios - top).mean(0))).sum(1) + log_det
        return np.where(density.is_noise(conditional.forward(0 * z)[0]), -np.inf, total)


@dataclass(frozen=True)
class Mirror:
    """Both signs of the inputs, for blocks that are nearly Gaussian."""

    margins: SinhArcsinh

    def forward(self, z: Array) -> tuple[Array, Array]:
        return self.margins.forward(z)

    def inverse(self, y: Array) -> tuple[Array, Array]:
        return self.margins.inverse(y)

    def images(self, z: Array) -> Iterator[tuple[Array, Array]]:
        log_weights = (z * z + np.log(2 * np.pi)) / 2
        for inputs in (z, -z):
            y, log_slopes = self.margins.by_element(inputs)
            yield y, log_slopes + log_weights


@dataclass(frozen=True)
class Lattice:
    """A shifted lattice rule on the quantiles of a Student t with two degrees of freedom, for blocks of any shape."""

    n_points: int
    generator: Array  # for each local

    @classmethod
    def of(cls, blocks: Blocks, n_points: int) -> "Lattice":
        """Korobov's rule, with the multiplier that has the least worst-case error."""
        order = np.argsort(blocks.of_local, kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) - np.searchsorted(blocks.of_local[order], blocks.of_local[order])
        generators = np.array([[pow(a, i, n_points) for i in range(blocks.largest)] for a in range(1, n_points)])
        u = np.arange(n_points)[:, None, None] * generators % n_points / n_points
        return cls(n_points, generators[np.prod(1 + 6 * (u * u - u + 1 / 6), 2).mean(0).argmin()][place])

    def forward(self, z: Array) -> tuple[Array, Array]:
        y, log_weights = _t_quantile(special.ndtr(z))
        return y, (log_weights - (z * z + np.log(2 * np.pi)) / 2).sum(1)

    def inverse(self, y: Array) -> tuple[Array, Array]:
        t = y / LATTICE_SCALE
        z = special.ndtri((1 + t / np.sqrt(2 + t * t)) / 2)
        return z, self.forward(z)[1]

    def images(self, z: Array) -> Iterator[tuple[Array, Array]]:
        start = special.ndtr(z)
        for k in range(self.n_points):
            u = start + k * self.generator % self.n_points / self.n_points
            yield _t_quantile(u - (u >= 1))


def _t_quantile(u: Array) -> tuple[Array, Array]:
    """The quantile, and the log of its slope."""
    product = 2 * u * (1 - u)
    return LATTICE_SCALE * (2 * u - 1) / np.sqrt(product), np.log(LATTICE_SCALE) - 1.5 * np.log(product)
