"""The estimators of the literature: fit a Gaussian to half of each chain, bridge on the rest."""

import numpy as np

from pymc_bridge.core.bridge.job import Job, Run
from pymc_bridge.core.bridge.rounds import own_draws
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.search import Search
from pymc_bridge.core.proposals.candidates import candidates, check_dense_size
from pymc_bridge.core.proposals.fits import scored_points
from pymc_bridge.core.proposals.maps.affine import fit_moments
from pymc_bridge.core.proposals.pilot import run_pilots
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.errors import BridgeError


def textbook_bridge(draws: Draws, search: Search, job: Job) -> Run:
    """With several modes it takes draws of our own, since chains do not visit those in proportion."""
    check_dense_size(draws.size)
    run = _run(draws, False, job)
    search.explore(draws, run.proposal, run.estimate.log_marginal, run.estimate.mcse, 1.0)
    if not search.seeds:
        return run
    pilots = run_pilots(candidates(draws, job.density, job.rng), draws, job.density, 0, job.rng)
    return _run(own_draws(pilots, draws, search, job)[1], True, job)


def _run(draws: Draws, own: bool, job: Job) -> Run:
    settings = job.settings
    _, first, count = np.unique(draws.chain, return_index=True, return_counts=True)
    early = np.arange(len(draws)) < np.repeat(first + count // 2, count)
    training, held_out = (draws[early], draws[~early]) if settings.split else (draws, draws)
    if len(training) <= draws.size:
        raise BridgeError(
            f"Too few draws: {len(training)} are left to fit a covariance of {draws.size} parameters, "
            "which is then singular. Take more draws."
        )
    mirror = settings.method == "warp3"
    proposal = Proposal.of_flow(fit_moments(scored_points(training))[0], draws.size, mirror)
    held_out = held_out.thinned(settings.max_evaluations // (2 + 2 * mirror))
    n_points = settings.n_proposal or len(held_out)
    job.density.counter.plan(n_points * (1 + mirror) + len(held_out) * mirror)
    return job.run(settings.method, [(proposal, held_out)], draws, own, n_points)
