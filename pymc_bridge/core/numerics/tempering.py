"""Sequential Monte Carlo along the path from a reference density to the posterior."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from pymc_bridge.core.density import Array, Density, batches
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.numerics.statistics import resample, weight_ess
from pymc_bridge.core.proposals.maps.base import ScoredPoints

MAX_TEMPERATURES = 400


@dataclass(frozen=True)
class Schedule:
    kept_share: float  # of the particles that stay effective from one temperature to the next
    n_moves: int  # at each temperature
    n_islands: int = 1  # groups of neighbouring particles, which are resampled apart


@dataclass(frozen=True)
class Particles:
    x: Array
    log_ratios: Array  # each island's estimate of the posterior's mass over the reference's


def log_likelihood(x: Array, prior: Density, posterior: Density) -> Array:
    parts = posterior.map(lambda rows: posterior.value(x[rows]) - prior.value(x[rows]), batches(*x.shape))
    return np.nan_to_num(np.concatenate(parts), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)


def temper(
    x: Array, reference: Density, posterior: Density, kernel: hmc.Kernel, schedule: Schedule, rng: np.random.Generator
) -> Particles | None:
    """Move draws of the reference to the posterior. None if they did not arrive."""
    size, power, log_ratios = len(x) // schedule.n_islands, 0.0, np.zeros(schedule.n_islands)
    for _ in range(MAX_TEMPERATURES):
        islands = log_likelihood(x, reference, posterior).reshape(-1, size)
        if not np.isfinite(islands).any(1).all():
            break
        step = _next_step(islands[np.isfinite(islands)], 1 - power, schedule.kept_share)
        log_ratios += special.logsumexp(step * islands, axis=1) - np.log(size)
        x = x[np.concatenate([resample(step * own, rng) + i * size for i, own in enumerate(islands)])]
        arrived, power = step == 1 - power, power + step
        density = _tempered(reference, posterior, power)
        sample = hmc.HMCState.at(x[:: len(x) // 1024 + 1], density)
        kernel = kernel.with_metric_of(
            ScoredPoints(sample.position, np.nan_to_num(sample.gradient, posinf=0, neginf=0))
        )
        kernel, visited = hmc.run(kernel, x, density, schedule.n_moves, rng)
        x = visited.x[-1]
        if arrived:
            return Particles(x, log_ratios)
    return None


def _next_step(heights: Array, remaining: float, kept_share: float) -> float:
    def spare(log_step: float) -> float:
        return weight_ess(np.exp(log_step) * (heights - heights.max())) / len(heights) - kept_share

    if spare(np.log(remaining)) >= 0:
        return remaining
    return float(np.exp(optimize.brentq(spare, -740, np.log(remaining), xtol=0.01)))


def _tempered(reference: Density, posterior: Density, power: float) -> Density:
    def evaluate(x: Array, with_gradient: bool) -> tuple[Array, Array]:
        (low, low_slope), (high, high_slope) = reference(x, with_gradient), posterior(x, with_gradient)
        slope = (1 - power) * low_slope + power * high_slope if with_gradient else low_slope
        return (1 - power) * low + power * high, slope

    return Density(evaluate, reference.has_gradient and posterior.has_gradient)
