"""Stepping stone (Xie et al. 2011), from the prior to the posterior, without the user's draws.

The chains are resampled at each stone, within islands that never mix, so that the islands'
spread is the error.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from pymc_bridge.core.density import Array, Density, batches
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.numerics.statistics import log_mean_exp, resample, weight_ess
from pymc_bridge.core.proposals.maps.base import ScoredPoints

N_ISLANDS, ISLAND_SIZES, ISLAND_WORK = 16, (128, 1024), 2**16
# The share of the chains that stays effective from one stone to the next.
KEPT_SHARE = 0.9
MOVES_PER_STONE = 3
MAX_STONES = 400


@dataclass(frozen=True)
class Path:
    log_ratio: float  # of the posterior's mass to the prior's
    mcse: float
    spread: float  # of the islands' log estimates


def log_likelihood(x: Array, prior: Density, posterior: Density) -> Array:
    parts = posterior.map(lambda rows: posterior.value(x[rows]) - prior.value(x[rows]), batches(*x.shape))
    return np.nan_to_num(np.concatenate(parts), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)


def stepping_stone(
    prior_draws: Draws, prior: Density, posterior: Density, n_factors: int, rng: np.random.Generator
) -> Path:
    """A density of fewer factors is cheaper, and gets more chains."""
    size = int(np.clip(ISLAND_WORK / n_factors / np.sqrt(prior_draws.size), *ISLAND_SIZES))
    # Neighbouring rows share an island, so that draws from one chain do not link two islands.
    x = prior_draws.x[np.linspace(0, len(prior_draws) - 1, N_ISLANDS * size).astype(int)]
    kernel, power, log_ratios = hmc.Kernel(prior_draws.widths), 0.0, np.zeros(N_ISLANDS)
    for _ in range(MAX_STONES):
        density = _tempered(prior, posterior, power).differentiable(hmc.DIFFERENCE_STEP * x.std(0))
        kernel = kernel.with_metric_of(ScoredPoints(x, density.gradient(x)))
        kernel, visited = hmc.run(kernel, x, density, MOVES_PER_STONE, rng)
        x = visited.x[-1]
        islands = log_likelihood(x, prior, posterior).reshape(N_ISLANDS, size)
        if not np.isfinite(islands).any(1).all():
            break
        step = _step(islands[np.isfinite(islands)], 1 - power)
        log_ratios += special.logsumexp(step * islands, axis=1) - np.log(size)
        if step == 1 - power:
            spread = float(log_ratios.std(ddof=1))
            return Path(log_mean_exp(log_ratios), np.sqrt(np.expm1(spread**2) / N_ISLANDS), spread)
        power += step
        rows = np.concatenate([resample(step * own, rng) + i * size for i, own in enumerate(islands)])
        x = x[rows]
    return Path(np.nan, np.nan, np.nan)


def _step(heights: Array, room: float) -> float:
    def spare(log_step: float) -> float:
        return weight_ess(np.exp(log_step) * (heights - heights.max())) / len(heights) - KEPT_SHARE

    return room if spare(np.log(room)) >= 0 else float(np.exp(optimize.brentq(spare, -740, np.log(room))))


def _tempered(prior: Density, posterior: Density, power: float) -> Density:
    has_gradient = prior.has_gradient and posterior.has_gradient

    def evaluate(x: Array, with_gradient: bool) -> tuple[Array, Array]:
        (low, low_slope), (high, high_slope) = prior(x, with_gradient), posterior(x, with_gradient)
        slope = (1 - power) * low_slope + power * high_slope if with_gradient else low_slope
        return (1 - power) * low + power * high, slope

    return Density(evaluate, has_gradient) if power else prior
