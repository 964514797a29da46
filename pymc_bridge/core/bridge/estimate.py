"""From log ratios to an estimate: how much weight each side of the bridge gets."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_bridge.core.bridge.equation import MAX_ITER, TOLERANCE, LogRatios, Solution, median_log_ratio, solve
from pymc_bridge.core.diagnostics import Diagnostics, WeightDiagnostics, misses_mass
from pymc_bridge.core.numerics.statistics import effective_sample_size, log_mean_exp

MAX_EFFICIENCY = 1e5
# Log odds at which the posterior side has no weight, and the bridge is importance sampling.
PROPOSAL_ONLY = -40.0
# PyTensor folds some constants of a log density in single precision.
ROUNDING_ERROR = 1e-6


@dataclass(frozen=True)
class BridgeEstimate:
    ratios: LogRatios
    optimal: Solution  # weights the sides by their effective sizes, and is reported
    balanced: Solution  # weights the sides equally, and is a check
    weights: WeightDiagnostics
    draws_ess: float
    unreached_share: float = 0.0  # of the mass, which a separate search found

    @property
    def log_marginal(self) -> float:
        return self.optimal.log_marginal

    @property
    def mcse(self) -> float:
        """Mass in a heavy tail of the weights can escape both sides, but no more than one draw's share of it."""
        unseen = min(self.weights.unseen_share, 1 / self.draws_ess)
        return float(np.linalg.norm([self.optimal.mcse, unseen, self.unreached_share, ROUNDING_ERROR]))

    @property
    def n_points(self) -> int:
        return self.ratios.proposal.size

    @property
    def overlap(self) -> float:
        return min(self.balanced.overlap, 1.0)

    @property
    def disagreement(self) -> float:
        """Between the two solutions, in standard errors."""
        error = np.linalg.norm([self.balanced.mcse, self.optimal.mcse, ROUNDING_ERROR])
        return float(abs(self.balanced.log_marginal - self.log_marginal) / error)

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(
            log_marginal=self.log_marginal,
            mcse=self.mcse,
            converged=bool(self.optimal.converged),
            n_iter=len(self.optimal.path),
            overlap=self.overlap,
            posterior_ess=self.balanced.ess,
            disagreement=self.disagreement,
            misses_mass=misses_mass(self.ratios.posterior, self.ratios.proposal, self.draws_ess),
        )


def estimate_from(
    ratios: LogRatios, textbook: bool = False, max_iter: int = MAX_ITER, tol: float = TOLERANCE
) -> BridgeEstimate:
    """Weight the sides by their effective sizes. The `textbook` estimator takes the points as independent."""
    weights = WeightDiagnostics.of(ratios.proposal)
    ratios = ratios if weights.reliable else replace(ratios, controls=())  # a regression needs light tails
    balanced = solve(ratios, 0.0, median_log_ratio(ratios), max_iter, tol)
    draws_ess = effective_sample_size(np.clip(ratios.posterior - balanced.log_marginal, -1e3, 1e3), ratios.chain)
    log_odds = np.log(draws_ess / ratios.proposal.size)
    if weights.reliable and not textbook:
        log_odds -= np.log(np.clip(_efficiency(ratios, balanced), 1, MAX_EFFICIENCY))
    optimal = solve(ratios, log_odds, median_log_ratio(ratios), max_iter, tol)
    return BridgeEstimate(ratios, optimal, balanced, weights, draws_ess)


def _efficiency(ratios: LogRatios, balanced: Solution) -> float:
    """How many independent points one proposal point is worth, with Sobol sets and control variates."""
    variance = solve(ratios, PROPOSAL_ONLY, balanced.log_marginal, max_iter=1).proposal_variance
    weights = np.exp(ratios.proposal - log_mean_exp(ratios.proposal))
    return float(weights.var() / weights.size / (variance + 1e-300))
