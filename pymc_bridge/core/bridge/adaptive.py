"""The default estimator: choose a proposal, take draws of our own if it needs them, size the run, and bridge."""

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from pymc_bridge.core.bridge.job import Job, Run
from pymc_bridge.core.bridge.rounds import own_draws
from pymc_bridge.core.bridge.shelves import with_unreached_mass
from pymc_bridge.core.chains import Chains
from pymc_bridge.core.coordinates.funnels import Funnel
from pymc_bridge.core.counter import OutOfEvaluationsError
from pymc_bridge.core.diagnostics import EXACT_UNIT_VARIANCE, TRUSTED_WEIGHT, judge, trusts_draws
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.search import Search
from pymc_bridge.core.proposals.candidates import MAX_MIXTURE_DRAWS, Candidate, candidates, of_parts
from pymc_bridge.core.proposals.pilot import Pilot, fit_without, run_pilots
from pymc_bridge.core.proposals.proposal import Proposal

MIN_HELD_OUT = 400
# The share of a run that goes to new draws for its posterior side.
DRAWS_SHARE = 0.15
# With this much overlap, Newton steps fit the locals well enough to follow them down a neck.
NEWTON_OVERLAP = 0.7


def adaptive_bridge(draws: Draws, search: Search, job: Job) -> Run:
    """Every run is sized before it starts, and repeated only if it shows that its draws lack some mass.

    Keeping a run for its value or its small error would bias it.
    """
    density, settings = job.density, job.settings
    density.counter.plan(2 * settings.min_evaluations)
    given = [of_parts(search.hints.mixture)] if search.hints.mixture else []
    pilots = run_pilots(chain(given, candidates(draws, density, job.rng)), draws, density, job.first_pilot, job.rng)
    best, overlap = pilots[0], max(pilot.estimate.overlap for pilot in pilots)
    error = np.sqrt(best.unit_variance / settings.budget(best.unit_variance))
    search.explore(draws, best.proposal, best.estimate.log_marginal, error, overlap)
    trusted = trusts_draws(best.estimate.overlap, best.unit_variance, len(best.proposal.globals), job.has_funnel)
    if trusted and not (search.seeds or best.estimate.diagnostics.suspects_draws):
        run = cross_fitted_run(best.candidate, best.proposal, draws, _n_points(best, job), job)
        if confirms_draws(run) or not run.estimate.diagnostics.converged:
            if best.unit_variance > EXACT_UNIT_VARIANCE:
                run = with_unreached_mass(run, best.candidate.cost, job)
            if not run.better_draws:
                return run
            draws = run.better_draws
    if search.seeds:
        seen = Draws.joined([draws, *search.seed_draws(MAX_MIXTURE_DRAWS)])
        job = replace(job, density=density.guarded(seen.x, seen.log_density))
    pilot, training, chains = own_draws(pilots, draws, search, job)
    run = _run_on_own_draws(pilot, training, chains, job)
    if (run.better_draws or run.estimate.diagnostics.suspects_draws) and job.remaining > 4 * settings.min_evaluations:
        return _repeated(run, pilot, search, job)
    return run


def _repeated(run: Run, pilot: Pilot, search: Search, job: Job) -> Run:
    left_out, starts = (search.neglected_share, search.unfinished), run.better_draws or run.draws
    try:
        return _run_on_own_draws(*own_draws([pilot], starts, search, job, is_repeat=True), job)
    except OutOfEvaluationsError:  # the first run stands, and so does what its proposal left out
        search.neglected_share, search.unfinished = left_out
        return run


def follows_funnel(funnel: Funnel, draws: Draws, job: Job) -> bool:
    """Whether a proposal with Newton steps fits, and has the funnel among its locals.

    It then goes down the neck by itself, and keeps the sparsity that straightening would lose.
    """
    parts = ((funnel.read * draws.x.std(0)[:, None]) ** 2).sum(1)
    every = candidates(draws, job.density, job.rng)
    kinds = (kind for kind in every if kind.hierarchy and parts[kind.hierarchy.locals].sum() > parts.sum() / 2)
    pilots = run_pilots(kinds, draws, job.density, job.first_pilot, job.rng)
    return any(pilot.estimate.overlap > NEWTON_OVERLAP for pilot in pilots)


def _n_points(pilot: Pilot, job: Job) -> int:
    settings = job.settings
    affordable = max(0.7 * job.remaining / pilot.overhead, settings.min_evaluations)  # the rest goes to the draws
    return settings.n_proposal or int(min(settings.budget(pilot.unit_variance), affordable)) // pilot.candidate.cost


def confirms_draws(run: Run) -> bool:
    """Whether a run on the user's draws shows no mass that they lack."""
    found, largest_weight = run.estimate.diagnostics, run.estimate.weights.largest_share * run.estimate.n_points
    return judge(found, of_user_draws=True).reliable and largest_weight < TRUSTED_WEIGHT and not found.suspects_draws


def cross_fitted_run(candidate: Candidate, first: Proposal, draws: Draws, n_points: int, job: Job) -> Run:
    """Each fold of the user's draws is bridged with a proposal that was fitted to the others."""
    others = job.density.map(partial(fit_without, candidate, draws), range(1, candidate.n_folds))
    held_out = max(n_points // 4, min(MIN_HELD_OUT, n_points // 3)) // candidate.n_folds
    folds = [(p, draws.fold(k, candidate.n_folds).thinned(held_out)) for k, p in enumerate([first, *others])]
    job.density.counter.plan((n_points + sum(len(fold) for _, fold in folds)) * candidate.cost)
    return job.run(candidate.name, folds, draws, False, n_points)


def _run_on_own_draws(pilot: Pilot, training: Draws, chains: Chains, job: Job) -> Run:
    """The held-out chains run on, so that the posterior side played no part in choosing the proposal either."""
    candidate, n_points = pilot.candidate, _n_points(pilot, job)
    budget = max(int(DRAWS_SHARE * n_points * candidate.cost), job.settings.min_evaluations // 2)
    job.density.counter.plan(int(1.2 * n_points * candidate.cost) + budget)
    draws = chains.sample(training, pilot.proposal, candidate.jump_cost, budget, job.rng)
    held_out = draws.thinned_within_chains(max(n_points // 8, MIN_HELD_OUT))
    run = job.run(candidate.name, [(pilot.proposal, held_out)], draws, True, n_points)
    return with_unreached_mass(run, candidate.cost, job)
