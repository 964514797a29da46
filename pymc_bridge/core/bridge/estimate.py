"""From log ratios to an estimate: how much weight each side of the bridge gets."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_bridge.core import diagnostics
from pymc_bridge.core.bridge.equation import MAX_ITER, TOLERANCE, LogRatios, Solution, median_log_ratio, solve
from pymc_bridge.core.diagnostics import Diagnostics, WeightDiagnostics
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
    disagreement: float  # between the two solutions, in standard errors
    misses_mass: bool
    proposal_only: bool

    @property
    def log_marginal(self) -> float:
        return self.optimal.log_marginal

    @property
    def mcse(self) -> float:
        """Where the draws do not measure the tail of the weights, the mass beyond it counts as error."""
        unseen = self.weights.unseen_share if self.misses_mass or self.proposal_only else 0.0
        return float(np.linalg.norm([self.optimal.mcse, unseen, ROUNDING_ERROR]))

    @property
    def n_points(self) -> int:
        return self.ratios.proposal.size

    @property
    def overlap(self) -> float:
        return min(self.balanced.overlap, 1.0)

    def diagnostics(self, r_hat: float, biased_score: bool) -> Diagnostics:
        return Diagnostics(
            log_marginal=self.log_marginal,
            mcse=self.mcse,
            converged=bool(self.optimal.converged),
            n_iter=len(self.optimal.path),
            overlap=self.overlap,
            posterior_ess=self.balanced.ess,
            disagreement=self.disagreement,
            misses_mass=self.misses_mass,
            proposal_only=self.proposal_only,
            r_hat=r_hat,
            biased_score=biased_score,
        )


def estimate_from(
    ratios: LogRatios,
    distrust_draws: bool = False,
    textbook: bool = False,
    max_iter: int = MAX_ITER,
    tol: float = TOLERANCE,
) -> BridgeEstimate:
    """Weight the sides by their effective sizes. Unless `textbook`, draws of another density get no weight."""
    weights = WeightDiagnostics.of(ratios.proposal)
    ratios = ratios if weights.reliable else replace(ratios, controls=())  # a regression needs light tails
    balanced = solve(ratios, 0.0, median_log_ratio(ratios), max_iter, tol)
    n_draws = effective_sample_size(np.clip(ratios.posterior - balanced.log_marginal, -1e3, 1e3), ratios.chain)
    log_odds = np.log(n_draws / ratios.proposal.size)
    if weights.reliable and not textbook:
        log_odds -= np.log(np.clip(_efficiency(ratios, balanced), 1, MAX_EFFICIENCY))
    optimal = solve(ratios, log_odds, median_log_ratio(ratios), max_iter, tol)
    error = np.sqrt(balanced.mcse**2 + optimal.mcse**2 + ROUNDING_ERROR**2)
    disagreement = abs(balanced.log_marginal - optimal.log_marginal) / error
    proposal_only = (
        not textbook
        and (distrust_draws or disagreement > diagnostics.MAX_DISAGREEMENT)
        and weights.reliable
        and diagnostics.covers_draws(ratios.posterior, ratios.proposal)
    )
    if proposal_only:
        optimal = solve(ratios, PROPOSAL_ONLY, optimal.log_marginal, max_iter, tol)
    misses_mass = diagnostics.misses_mass(ratios.posterior, ratios.proposal, n_draws)
    return BridgeEstimate(ratios, optimal, balanced, weights, disagreement, misses_mass, proposal_only)


def _efficiency(ratios: LogRatios, balanced: Solution) -> float:
    """How many independent points one proposal point is worth, with Sobol sets and control variates."""
    variance = solve(ratios, PROPOSAL_ONLY, balanced.log_marginal, max_iter=1).proposal_variance
    weights = np.exp(ratios.proposal - log_mean_exp(ratios.proposal))
    return float(weights.var() / weights.size / (variance + 1e-300))
