"""The optimal bridge equation (Meng and Wong 1996) and its error, on the log scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from pymc_bridge.core.bridge.control_variates import ControlVariates
from pymc_bridge.core.density import Array
from pymc_bridge.core.numerics.statistics import effective_sample_size, log_mean_exp

MAX_ITER = 1000
TOLERANCE = 1e-10


@dataclass(frozen=True)
class LogRatios:
    """log q - log g on both sides. Each fold has a proposal of its own."""

    posterior: Array  # (fold, draw)
    chain: Array  # (fold, draw)
    proposal: Array  # (fold, independent set, point)
    controls: Sequence[ControlVariates] = ()  # for each fold, if any


@dataclass(frozen=True)
class Solution:
    log_marginal: float
    path: Array
    converged: bool
    posterior_variance: float
    proposal_variance: float
    overlap: float
    ess: float  # of the posterior side's summands
    by_chain: dict[int, float]

    @property
    def mcse(self) -> float:
        return float(np.sqrt(self.posterior_variance + self.proposal_variance))


def _log_summands(ratios: LogRatios, log_c: float, log_odds: float) -> tuple[Array, Array]:
    """Logs of 1 / (1 + r w) at posterior draws and w / (1 + r w) at proposal points.

    Here w = e^l / c, and r = s1 / s2 is the odds of the posterior side.
    """
    shift = log_odds - log_c
    return -_softplus(ratios.posterior + shift), -_softplus(-ratios.proposal - shift) - log_odds


def _relative(log_summands: Array, controls: Sequence[ControlVariates] = ()) -> Array:
    """The summands over their mean, less what the controls explain."""
    summands = np.exp(log_summands - log_mean_exp(log_summands))
    return np.array([control(fold) for control, fold in zip(controls, summands, strict=True)]) if controls else summands


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def iterate(
    ratios: LogRatios, log_odds: float, start: float, max_iter: int = MAX_ITER, tol: float = TOLERANCE
) -> tuple[Array, bool]:
    """The iterates after `start`, and whether they settled."""
    # Near zero the tolerance means the same for a marginal likelihood of any size.
    centre = median_log_ratio(ratios)
    centred = replace(ratios, posterior=ratios.posterior - centre, proposal=ratios.proposal - centre)
    path, change = [start - centre], np.inf
    while len(path) == 1 or (abs(change) >= tol and len(path) <= max_iter and np.isfinite(path[-1])):
        posterior, proposal = _log_summands(centred, path[-1], log_odds)
        change = log_mean_exp(proposal) + np.log(_relative(proposal, ratios.controls).mean()) - log_mean_exp(posterior)
        path.append(path[-1] + change)
    return np.array(path[1:]) + centre, abs(change) < tol


def median_log_ratio(ratios: LogRatios) -> float:
    return float(np.nan_to_num(np.median(ratios.posterior), posinf=0))


def solve(
    ratios: LogRatios, log_odds: float, start: float, max_iter: int = MAX_ITER, tol: float = TOLERANCE
) -> Solution:
    """Solve the equation, with the error of Frühwirth-Schnatter (2004), fold by fold."""
    path, converged = iterate(ratios, log_odds, start, max_iter, tol)
    logs = _log_summands(ratios, path[-1], log_odds)
    posterior, proposal = _relative(logs[0]), _relative(logs[1], ratios.controls)
    proposal /= proposal.mean()
    n_folds, n_sets, _ = proposal.shape
    proposal_variance = proposal.mean(2).var(1, ddof=1).mean() / (n_folds * n_sets)
    # An error estimated from few sets is inflated, so that two standard errors still cover 95%.
    proposal_variance *= (special.stdtrit(n_folds * (n_sets - 1), special.ndtr(2)) / 2) ** 2
    # The sets' spread misses an event too rare to have occurred. Allow for one as large as the largest seen.
    proposal_variance += (np.abs(proposal - 1).max() / proposal.size) ** 2
    expected = np.broadcast_to(proposal.mean((1, 2))[:, None], posterior.shape)
    # Each fold is centred: noise in the folds' means would dominate a side that has little weight.
    spread = posterior - posterior.mean(1, keepdims=True)
    ess = effective_sample_size(spread, ratios.chain)
    # Folds that were fitted to each other share their fitting noise, which can at most double
    # the variance.
    posterior_variance = (2 if n_folds > 1 else 1) * spread.var() / ess
    by_chain = {
        int(chain): float(path[-1] + np.log(expected[own].mean() / posterior[own].mean()))
        for chain in np.unique(ratios.chain)
        for own in [ratios.chain == chain]
    }
    return Solution(
        log_marginal=float(path[-1]),
        path=path,
        converged=converged,
        posterior_variance=float(posterior_variance),
        proposal_variance=float(proposal_variance),
        overlap=float(np.exp(log_mean_exp(logs[0])) * (1 + np.exp(log_odds))),
        ess=ess,
        by_chain=by_chain,
    )
