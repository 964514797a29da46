"""Other estimators of an integral, each as (log value, error), to check the bridge against."""

from collections.abc import Callable

import numpy as np
from scipy import special

from .bridge import LogRatios, Solution, solve
from .density import Array, Density
from .draws import Draws
from .hmc import DIFFERENCE_STEP
from .integrate import Integral
from .optimise import climb, laplace
from .statistics import effective_size, log_mean_exp
from .weighting import PROPOSAL_ONLY, ROUNDING_ERROR

Estimate = tuple[float, float]

# Reciprocal importance sampling needs a proposal with the lighter tails, so it is cut where
# it exceeds the posterior by this much, in logs.
RECIPROCAL_CUT = 2.0


def importance(integral: Integral) -> Estimate:
    return _over_regions(integral, lambda ratios, log_c: solve(ratios, PROPOSAL_ONLY, log_c))


def reciprocal_importance(integral: Integral) -> Estimate:
    """The estimator of Gelfand and Dey (1994). Proposal points only measure the mass that is cut off."""

    def cut(ratios: LogRatios, log_c: float) -> Solution:
        posterior = np.where(ratios.posterior > log_c - RECIPROCAL_CUT, ratios.posterior, np.inf)
        proposal = np.where(ratios.proposal > log_c - RECIPROCAL_CUT, ratios.proposal, -np.inf)
        return solve(LogRatios(posterior, ratios.chain, proposal), -PROPOSAL_ONLY, log_c)

    return _over_regions(integral, cut)


def _over_regions(integral: Integral, estimator: Callable[[LogRatios, float], Solution]) -> Estimate:
    solutions = [estimator(region.run.ratios, region.run.weighed.best.log_marginal) for region in integral.regions]
    masses, errors = np.transpose([(solution.log_marginal, solution.mcse) for solution in solutions])
    error = np.linalg.norm([*special.softmax(masses) * errors, ROUNDING_ERROR])
    return float(special.logsumexp(masses) + np.log(integral.n_copies)), float(error)


def laplace_at_mode(draws: Draws, density: Density) -> Estimate:
    """It has no Monte Carlo error, and no measure of its bias. NaN if the density has no peak."""
    smooth = density.differentiable(DIFFERENCE_STEP * draws.widths)
    peaks, heights = climb(smooth, draws.x[np.argsort(-draws.log_density)[:4]], draws.widths, 1000, 1e-12)
    return laplace(smooth, peaks[heights.argmax()], draws.widths)[0], np.nan


def log_mean(log_terms: Array, chain: Array) -> Estimate:
    """The error comes from the terms' own variance, which misses whatever they never reached."""
    value = log_mean_exp(log_terms)
    terms = np.exp(log_terms - value)
    return value, float(terms.std() / np.sqrt(effective_size(terms, chain)))
