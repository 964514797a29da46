"""Hamiltonian Monte Carlo on many chains at once, for densities that the user did not sample."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws, conditional_widths
from pymc_bridge.core.proposals.maps.affine import fit_informed, fit_moments
from pymc_bridge.core.proposals.maps.base import ScoredPoints

N_CHAINS = 32
WARMUP_WINDOWS = (8, 8, 12, 16, 24, 12)
N_REFINING_CHAINS, REFINING_WINDOW, MAX_REFINING_WINDOWS = 128, 6, 20
HMC_ACCEPTANCE_RATE, RANDOM_WALK_ACCEPTANCE_RATE = 0.75, 0.3
INTEGRATION_TIME = 1.8
MAX_DENSE_METRIC = 200
# The metric is at most this much wider than the scores imply, since the spread of several modes is no step size.
MAX_METRIC_RATIO = 2.0
DIFFERENCE_STEP = 1e-6


class HMCState(NamedTuple):
    """A row for each chain. A density without a gradient gets zeros."""

    position: Array
    log_density: Array
    gradient: Array

    @classmethod
    def at(cls, position: Array, density: Density) -> "HMCState":
        log_density, gradient = density(position, density.has_gradient)
        return cls(position, log_density, gradient if density.has_gradient else np.zeros_like(position))


class HMCInfo(NamedTuple):
    acceptance_rate: float
    is_accepted: Array


@dataclass(frozen=True)
class Kernel:
    """All chains share the step size and the metric. Without a gradient it is random-walk Metropolis."""

    inverse_mass_sqrt: Array  # a matrix, or the diagonal of one
    step_size: float = 0.3
    max_integration_steps: int = 24

    def n_integration_steps(self, density: Density) -> int:
        return (
            int(min(np.ceil(INTEGRATION_TIME / self.step_size), self.max_integration_steps))
            if density.has_gradient
            else 1
        )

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
        for _ in range(self.n_integration_steps(density)):
            momentum = momentum + step_sizes / 2 * _times(state.gradient, root)
            state = HMCState.at(state.position + step_sizes * _times(momentum, root.T), density)
            momentum = momentum + step_sizes / 2 * _times(state.gradient, root)
        return state, momentum

    def with_step_size_for(self, info: HMCInfo, density: Density) -> "Kernel":
        target = HMC_ACCEPTANCE_RATE if density.has_gradient else RANDOM_WALK_ACCEPTANCE_RATE
        return replace(self, step_size=self.step_size * np.exp(1.5 * (info.acceptance_rate - target)))

    def with_metric_of(self, points: ScoredPoints) -> "Kernel":
        x, score = (part.reshape(-1, part.shape[-1]) for part in points)
        spread = x.std(0)
        if not (spread > 0).all():
            return self
        if x.shape[1] > min(MAX_DENSE_METRIC, len(x) / 4):
            widths = conditional_widths(score) if score.any() else spread
            root = np.minimum(np.sqrt(spread * widths), np.minimum(2 * spread, MAX_METRIC_RATIO * widths))
        elif score.any():
            root = fit_informed(ScoredPoints(x, score), MAX_METRIC_RATIO)[0].root
            # The scores do not show a wall in the density, so the spread of the points caps the metric.
            root = root * np.minimum(1, 2 * spread / np.linalg.norm(root, axis=1))[:, None]
        else:
            root = fit_moments(ScoredPoints(x, score))[0].root
        return replace(self, inverse_mass_sqrt=root)


def _times(rows: Array, root: Array) -> Array:
    return rows * root if root.ndim == 1 else rows @ root


def metropolis(
    state: HMCState, proposed: HMCState, log_ratio: Array, rng: np.random.Generator
) -> tuple[HMCState, HMCInfo]:
    probability = np.nan_to_num(np.exp(np.minimum(log_ratio, 0)))
    accept = rng.random(len(probability)) < probability
    parts = (np.where(accept, new.T, old.T).T for new, old in zip(proposed, state, strict=True))
    return HMCState(*map(np.ascontiguousarray, parts)), HMCInfo(probability.mean(), accept)


def run(
    kernel: Kernel, position: Array, density: Density, n_steps: int, rng: np.random.Generator, adapt: bool = True
) -> tuple[Kernel, ScoredPoints]:
    """The kernel with its step size adapted, and the (step, chain, parameter) points that the chains visited."""
    state, states = HMCState.at(position, density), []
    for _ in range(n_steps):
        state, info = kernel.step(state, density, rng)
        kernel = kernel.with_step_size_for(info, density) if adapt else kernel
        states.append(state)
    positions, _, gradients = map(np.array, zip(*states, strict=True))
    return kernel, ScoredPoints(positions, np.nan_to_num(gradients, posinf=0, neginf=0))


def sample(
    density: Density, starts: Array, widths: Array, rng: np.random.Generator, n_draws: int = 64, effort: float = 1.0
) -> Draws:
    """Warm up from some points of positive density, and draw. `widths` are a first guess of the metric.

    `effort` scales the number of chains, the warm-up and the trajectories.
    """
    smooth = density.differentiable(DIFFERENCE_STEP * widths)
    kernel = Kernel(widths, max_integration_steps=int(effort * Kernel.max_integration_steps))
    position, windows = (
        starts[rng.integers(len(starts), size=int(effort * N_CHAINS))],
        np.multiply(effort, WARMUP_WINDOWS).astype(int),
    )
    for n_steps in windows[:-1]:
        kernel, visited = run(kernel, position, smooth, n_steps, rng)
        kernel, position = kernel.with_metric_of(visited), visited.x[-1]
    kernel, visited = run(kernel, position, smooth, windows[-1], rng)
    _, visited = run(kernel, visited.x[-1], smooth, n_draws, rng, adapt=False)
    return Draws.of_chains(visited.x.swapaxes(0, 1), density)


def refine(density: Density, starts: Array, rng: np.random.Generator, n_draws: int) -> Draws:
    """From a rough sample to a true one: many chains, which warm up until their log density stops drifting."""
    position = starts[np.linspace(0, len(starts) - 1, N_REFINING_CHAINS).astype(int)]
    state, height = HMCState.at(position, density), -np.inf
    points = ScoredPoints(position, np.nan_to_num(state.gradient, posinf=0, neginf=0))
    kernel = Kernel(starts.std(0) + 1e-12, 0.5, 8).with_metric_of(points)
    n_steps = REFINING_WINDOW * (1 if density.has_gradient else 2 * starts.shape[1])
    for window in range(MAX_REFINING_WINDOWS):
        kernel, visited = run(kernel, position, density, n_steps, rng)
        position, previous = visited.x[-1], height
        kernel = kernel.with_metric_of(ScoredPoints(*(part[n_steps // 2 :] for part in visited)))
        height = float(np.median(density.value(position)))
        if window and abs(height - previous) < np.sqrt(starts.shape[1] / N_REFINING_CHAINS) * 4:
            break
    kernel, visited = run(kernel, position, density, REFINING_WINDOW // 2, rng)
    _, visited = run(kernel, visited.x[-1], density, n_draws, rng, adapt=False)
    return Draws.of_chains(visited.x.swapaxes(0, 1), density)
