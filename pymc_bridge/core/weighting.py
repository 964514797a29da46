"""How far to trust each side of the bridge, and the diagnostics that decide it."""

from dataclasses import dataclass, replace

import numpy as np

from .bridge import MAX_ITER, TOLERANCE, LogRatios, Solution, solve, typical
from .density import Array
from .statistics import effective_size, log_mean_exp, pareto_k

MAX_PARETO_K = 0.7
# Weights this close to their mean are harmless whatever the shape of their tail.
HARMLESS_SHARE = 2e-3
MIN_WEIGHT_ESS = 200
MAX_GAIN = 1e5
MAX_DISAGREEMENT = 4.0
# Log odds at which the posterior side has no say, and the bridge is importance sampling.
PROPOSAL_ONLY = -40.0
# PyTensor folds some constants of a log density in single precision.
ROUNDING_ERROR = 1e-6


@dataclass(frozen=True)
class Weights:
    """Diagnostics of a set of importance weights."""

    pareto_k: float
    ess: float
    largest_share: float

    @classmethod
    def of(cls, log_weights: Array) -> "Weights":
        share = np.exp(log_weights - log_mean_exp(log_weights)) / log_weights.size
        return cls(pareto_k(log_weights), float(1 / (share**2).sum()), float(share.max()))

    @property
    def light(self) -> bool:
        return not self.pareto_k > MAX_PARETO_K or self.largest_share < HARMLESS_SHARE

    @property
    def unseen_share(self) -> float:
        """The mass above the largest weight, if a Pareto tail without a variance goes on."""
        k = min(self.pareto_k, 0.9)
        return self.largest_share * k / (1 - k) if k > 0.5 and self.largest_share > HARMLESS_SHARE else 0.0

    @property
    def tame(self) -> bool:
        return self.light and self.ess >= MIN_WEIGHT_ESS


@dataclass(frozen=True)
class Weighed:
    """The solution to report, and the even one (s1 = s2) that it is checked against."""

    best: Solution
    even: Solution
    weights: Weights
    posterior_pareto_k: float
    disagreement: float  # between the two solutions, in standard errors
    misses_mass: bool
    proposal_only: bool

    @property
    def mcse(self) -> float:
        """Where the draws cannot vouch for the weights' tail, the mass beyond it counts as error."""
        unseen = self.weights.unseen_share if self.misses_mass or self.proposal_only else 0.0
        return float(np.linalg.norm([self.best.mcse, unseen, ROUNDING_ERROR]))


def weigh(
    ratios: LogRatios, doubt_draws: bool = False, lean: bool = True, max_iter: int = MAX_ITER, tol: float = TOLERANCE
) -> Weighed:
    """Weight the sides by their effective sizes, or drop draws that are not of this density.

    Without `lean` this is the textbook estimator, whatever the diagnostics say.
    """
    weights = Weights.of(ratios.proposal)
    ratios = ratios if weights.tame else replace(ratios, controls=())  # a regression on wild weights is no help
    even = solve(ratios, 0.0, typical(ratios), max_iter, tol)
    n_draws = effective_size(np.clip(ratios.posterior - even.log_marginal, -1e3, 1e3), ratios.chain)
    log_odds = np.log(n_draws / ratios.proposal.size)
    if lean and weights.tame:
        log_odds -= np.log(np.clip(_gain(ratios, even), 1, MAX_GAIN))
    best = solve(ratios, log_odds, typical(ratios), max_iter, tol)
    error = np.sqrt(even.mcse**2 + best.mcse**2 + ROUNDING_ERROR**2)
    disagreement = abs(even.log_marginal - best.log_marginal) / error
    suspect = doubt_draws or disagreement > MAX_DISAGREEMENT
    proposal_only = lean and suspect and weights.tame and _reaches_draws(ratios)
    if proposal_only:
        best = solve(ratios, PROPOSAL_ONLY, best.log_marginal, max_iter, tol)
    return Weighed(
        best, even, weights, pareto_k(-ratios.posterior), disagreement, _misses_mass(ratios, n_draws), proposal_only
    )


def _gain(ratios: LogRatios, even: Solution) -> float:
    """How many independent points one proposal point is worth, with Sobol sets and controls."""
    variance = solve(ratios, PROPOSAL_ONLY, even.log_marginal, max_iter=1).proposal_variance
    weights = np.exp(ratios.proposal - log_mean_exp(ratios.proposal))
    return float(weights.var() / weights.size / (variance + 1e-300))


def _reaches_draws(ratios: LogRatios) -> bool:
    """Whether nearly all draws lie where proposal points land as well."""
    return bool(np.mean(ratios.posterior > ratios.proposal.max()) < 0.01)


def _misses_mass(ratios: LogRatios, n_effective: float) -> bool:
    """Whether much of the mass lies at ratios above any draw's. For true draws about 1 / n does."""
    limit = max(15 / ratios.posterior.size, 6 / n_effective)
    shares = np.exp(ratios.proposal - log_mean_exp(ratios.proposal)) / ratios.proposal.size
    # It takes several points to say so: one may be a fluke.
    return bool(np.minimum(shares[ratios.proposal > ratios.posterior.max()], limit / 3).sum() > 1.01 * limit)
