"""Other estimators of an integral, each as (log value, error), to check the bridge against."""

from contextlib import suppress

import numpy as np

from pymc_bridge.core.bridge.equation import LogRatios, solve
from pymc_bridge.core.bridge.estimate import PROPOSAL_ONLY, ROUNDING_ERROR, BridgeEstimate
from pymc_bridge.core.counter import OutOfEvaluationsError
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.hmc import DIFFERENCE_STEP, Kernel
from pymc_bridge.core.numerics.optimise import laplace, maximise
from pymc_bridge.core.numerics.statistics import effective_sample_size, log_mean_exp
from pymc_bridge.core.numerics.tempering import Schedule, temper

# Reciprocal importance sampling needs a proposal with the lighter tails, so it is cut where
# it exceeds the posterior by this much, in logs.
RECIPROCAL_CUT = 2.0
STEPPING_STONES = Schedule(kept_share=0.9, n_moves=3, n_islands=16)
ISLAND_SIZES, ISLAND_WORK = (128, 1024), 2**22
# It is given up after about ten seconds' work.
STEPPING_STONE_WORK, MIN_WORK = 2**33, 2**10


def importance(bridge: BridgeEstimate) -> tuple[float, float]:
    return _one_sided(bridge.ratios, PROPOSAL_ONLY, bridge.log_marginal)


def reciprocal_importance(bridge: BridgeEstimate) -> tuple[float, float]:
    """The estimator of Gelfand and Dey (1994). Proposal points only measure the mass that is cut off."""
    ratios, cut = bridge.ratios, bridge.log_marginal - RECIPROCAL_CUT
    posterior = np.where(ratios.posterior > cut, ratios.posterior, np.inf)
    proposal = np.where(ratios.proposal > cut, ratios.proposal, -np.inf)
    return _one_sided(LogRatios(posterior, ratios.chain, proposal), -PROPOSAL_ONLY, bridge.log_marginal)


def _one_sided(ratios: LogRatios, log_odds: float, start: float) -> tuple[float, float]:
    solution = solve(ratios, log_odds, start)
    return solution.log_marginal, float(np.hypot(solution.mcse, ROUNDING_ERROR))


def laplace_at_mode(draws: Draws, density: Density) -> tuple[float, float]:
    """It has no Monte Carlo error, and no measure of its bias. NaN if the density has no peak."""
    smooth = density.differentiable(DIFFERENCE_STEP * draws.widths)
    peaks, heights = maximise(smooth, draws.x[np.argsort(-draws.log_density)[:4]], draws.widths, 1000, 1e-12)
    return laplace(smooth, peaks[heights.argmax()], draws.widths).log_mass, np.nan


def log_mean(log_values: Array, chain: Array) -> tuple[float, float]:
    """The error comes from the variance of the values, which misses any tail that they did not reach."""
    value = log_mean_exp(log_values)
    relative = np.exp(log_values - value)
    return value, float(relative.std() / np.sqrt(effective_sample_size(relative, chain)))


def stepping_stone(
    prior_draws: Draws, prior: Density, posterior: Density, work: int, rng: np.random.Generator
) -> tuple[tuple[float, float], float]:
    """The estimate of Xie et al. (2011), without the user's draws, and the spread of its independent islands.

    A density that takes less work gets more particles.
    """
    n_islands, steps = STEPPING_STONES.n_islands, DIFFERENCE_STEP * prior_draws.widths
    size = int(np.clip(ISLAND_WORK / work / np.sqrt(prior_draws.size), *ISLAND_SIZES))
    # Neighbouring rows share an island, so that draws from one chain do not link two islands.
    x = prior_draws.x[np.linspace(0, len(prior_draws) - 1, n_islands * size).astype(int)]
    densities = prior.differentiable(steps), posterior.differentiable(steps)
    particles = None
    with suppress(OutOfEvaluationsError), posterior.counter.allowing(STEPPING_STONE_WORK / max(work, MIN_WORK)):
        particles = temper(x, *densities, Kernel(prior_draws.widths), STEPPING_STONES, rng)
    if particles is None:
        return (np.nan, np.nan), np.nan
    spread = float(particles.log_ratios.std(ddof=1))
    return (log_mean_exp(particles.log_ratios), np.sqrt(np.expm1(spread**2) / n_islands)), spread
