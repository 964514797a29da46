"""Hamiltonian Monte Carlo on many chains at once, for densities that the user did not sample."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws, conditional_widths
from pymc_bridge.core.proposals.maps.affine import fit_informed
from pymc_bridge.core.proposals.maps.base import ScoredPoints

N_CHAINS = 32
WARMUP_WINDOWS = (8, 8, 12, 16, 24, 12)
TARGET_ACCEPTANCE_RATE = 0.8
INTEGRATION_TIME = 1.8
MAX_INTEGRATION_STEPS = 24
MAX_DENSE_METRIC = 200
DIFFERENCE_STEP = 1e-6


class HMCState(NamedTuple):
    """A row for each chain."""

    position: Array
    log_density: Array
    gradient: Array

    @classmethod
    def at(cls, position: Array, density: Density) -> "HMCState":
        return cls(position, *density(position, True))


class HMCInfo(NamedTuple):
    acceptance_rate: float


@dataclass(frozen=True)
class Kernel:
    """All chains share the step size and the metric."""

    inverse_mass_sqrt: Array  # a matrix, or the diagonal of one
    step_size: float = 0.3

    def step(self, state: HMCState, density: Density, rng: np.random.Generator) -> tuple[HMCState, HMCInfo]:
        shape = len(state.position), 1
        # Random step sizes let a chain leave a place where the common one diverges.
        step_sizes = self.step_size * np.exp(rng.uniform(-1, 0.3, shape)) * np.where(rng.random(shape) < 0.1, 0.1, 1)
        momentum = rng.standard_normal(state.position.shape)
        proposed, new_momentum = self._leapfrog(state, momentum, step_sizes, density)
        energy = (momentum**2).sum(1) / 2 - state.log_density
        return metropolis(state, proposed, energy - (new_momentum**2).sum(1) / 2 + proposed.log_density, rng)

    def _leapfrog(
        self, state: HMCState, momentum: Array, step_sizes: Array, density: Density
    ) -> tuple[HMCState, Array]:
        root = self.inverse_mass_sqrt
        for _ in range(int(min(np.ceil(INTEGRATION_TIME / self.step_size), MAX_INTEGRATION_STEPS))):
            momentum = momentum + step_sizes / 2 * _times(state.gradient, root)
            state = HMCState.at(state.position + step_sizes * _times(momentum, root.T), density)
            momentum = momentum + step_sizes / 2 * _times(state.gradient, root)
        return state, momentum

    def with_step_size_for(self, info: HMCInfo) -> "Kernel":
        return replace(self, step_size=self.step_size * np.exp(1.5 * (info.acceptance_rate - TARGET_ACCEPTANCE_RATE)))

    def with_metric_of(self, points: ScoredPoints) -> "Kernel":
        x, score = (part.reshape(-1, part.shape[-1]) for part in points)
        spread = x.std(0)
        if not (spread > 0).all():
            return self
        # The scores do not show a wall in the density, so the spread of the points caps the metric.
        if x.shape[1] <= min(MAX_DENSE_METRIC, len(x) / 4):
            root = fit_informed(ScoredPoints(x, score))[0].root
            root = root * np.minimum(1, 2 * spread / np.linalg.norm(root, axis=1))[:, None]
        else:
            root = np.minimum(np.sqrt(spread * conditional_widths(score)), 2 * spread)
        return replace(self, inverse_mass_sqrt=root)


def _times(rows: Array, root: Array) -> Array:
    return rows * root if root.ndim == 1 else rows @ root


def metropolis(
    state: HMCState, proposed: HMCState, log_ratio: Array, rng: np.random.Generator
) -> tuple[HMCState, HMCInfo]:
    probability = np.nan_to_num(np.exp(np.minimum(log_ratio, 0)))
    accept = rng.random(len(probability)) < probability
    parts = (np.where(accept, new.T, old.T).T for new, old in zip(proposed, state, strict=True))
    return HMCState(*map(np.ascontiguousarray, parts)), HMCInfo(probability.mean())


def run(
    kernel: Kernel, position: Array, density: Density, n_steps: int, rng: np.random.Generator, adapt: bool = True
) -> tuple[Kernel, ScoredPoints]:
    """The kernel with its step size adapted, and the (step, chain, parameter) points that the chains visited."""
    state, states = HMCState.at(position, density), []
    for _ in range(n_steps):
        state, info = kernel.step(state, density, rng)
        kernel = kernel.with_step_size_for(info) if adapt else kernel
        states.append(state)
    positions, _, gradients = map(np.array, zip(*states, strict=True))
    return kernel, ScoredPoints(positions, np.nan_to_num(gradients, posinf=0, neginf=0))


def sample(density: Density, starts: Array, widths: Array, rng: np.random.Generator, n_draws: int = 64) -> Draws:
    """Warm up from some points of positive density, and draw. `widths` are a first guess of the metric."""
    smooth = density.differentiable(DIFFERENCE_STEP * widths)
    kernel, position = Kernel(widths), starts[rng.integers(len(starts), size=N_CHAINS)]
    for n_steps in WARMUP_WINDOWS[:-1]:
        kernel, visited = run(kernel, position, smooth, n_steps, rng)
        kernel, position = kernel.with_metric_of(visited), visited.x[-1]
    kernel, visited = run(kernel, position, smooth, WARMUP_WINDOWS[-1], rng)
    _, visited = run(kernel, visited.x[-1], smooth, n_draws, rng, adapt=False)
    return Draws.of_chains(visited.x.swapaxes(0, 1), density)
