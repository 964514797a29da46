"""The estimator for a few thousand evaluations: no pilot runs, and no draws of our own."""

from dataclasses import replace
from itertools import islice

import numpy as np

from pymc_bridge.core.bridge.adaptive import confirms_draws, cross_fitted_run
from pymc_bridge.core.bridge.job import Job, Run
from pymc_bridge.core.counter import OutOfEvaluationsError
from pymc_bridge.core.diagnostics import TRUSTED_OVERLAP
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.search import Search
from pymc_bridge.core.proposals.candidates import MAX_TINY, Candidate, candidates
from pymc_bridge.core.proposals.pilot import fit_without
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.settings import AIM

# Of the remaining evaluations, for what is evaluated after the run.
SPARE_SHARE, MIN_SPARE = 0.03, 40
N_JUDGING_DRAWS = 200
# Mirroring and Sobol points make the error at least this much smaller than the spread of the log ratios implies.
MIN_GAIN = 1.5


def frugal_bridge(draws: Draws, search: Search, job: Job, is_last_resort: bool) -> Run:
    """It spends all that remains. Unless it is the last resort, it gives up as soon as it seems unlikely to do."""
    if job.has_funnel and not is_last_resort:
        raise OutOfEvaluationsError
    tried = []
    for kind in islice(candidates(draws, job.density, job.rng), 1 if draws.size <= MAX_TINY else None):
        tried.append(_judged(kind, draws, job))
        if tried[-1][0] < job.settings.target_mcse:
            break
    error, candidate, first, log_marginal = min(tried, key=lambda judged: judged[0])
    if not (error < MIN_GAIN * job.settings.target_mcse or is_last_resort):
        raise OutOfEvaluationsError
    search.explore(draws, first, log_marginal, error, 1.0, can_temper=False)
    if search.seeds and not is_last_resort:
        raise OutOfEvaluationsError
    run = cross_fitted_run(candidate, first, draws, _n_points(candidate.cost, len(draws), job.remaining), job)
    trusted = confirms_draws(run) and run.estimate.overlap > TRUSTED_OVERLAP
    is_rough = not is_last_resort and run.estimate.mcse > AIM * job.settings.target_mcse
    return replace(run, needs_more=job.has_funnel or bool(search.seeds) or is_rough or not trusted)


def _n_points(cost: int, n_draws: int, remaining: int) -> int:
    """The held-out draws are at most a third as many as the points, and each has one evaluation already."""
    usable = remaining - max(SPARE_SHARE * remaining, MIN_SPARE)
    return int(max(usable / (cost + (cost - 1) / 3), (usable - n_draws * (cost - 1)) / cost))


def _judged(candidate: Candidate, draws: Draws, job: Job) -> tuple[float, Candidate, Proposal, float]:
    """The error of plain importance sampling, the proposal, and a rough estimate, from draws that are evaluated."""
    proposal, held_out = fit_without(candidate, draws, 0), draws.fold(0, candidate.n_folds).thinned(N_JUDGING_DRAWS)
    log_ratios = proposal.unaveraged_log_ratios(held_out)
    variance = np.nan_to_num(log_ratios.var(), nan=np.inf) * candidate.cost / job.remaining
    return float(np.sqrt(variance)), candidate, proposal, float(np.median(log_ratios))
