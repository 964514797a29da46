"""Improves the draws and the proposal in turn, where the user's draws cannot be trusted."""

from collections.abc import Sequence
from dataclasses import replace

from pymc_bridge.core.bridge.job import Job
from pymc_bridge.core.chains import N_FOLDS, Chains
from pymc_bridge.core.diagnostics import TRUSTED_OVERLAP
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.search import Search
from pymc_bridge.core.numerics.statistics import MANY_CHAINS
from pymc_bridge.core.proposals.candidates import MAX_MIXTURE_DRAWS, Candidate, candidates, mixtures
from pymc_bridge.core.proposals.pilot import Pilot, ranked, run_pilot, run_pilots
from pymc_bridge.core.proposals.proposal import Proposal

MAX_ROUNDS = 5
# Chains that mix slowly, among modes or by a random walk, make up for it in number.
N_CHAINS, N_SLOW_CHAINS, MAX_CHAIN_ELEMENTS = 128, 512, 2**20
# Another round must cost less than this share of the run that it may shorten.
ROUND_SHARE = 0.25
# Candidates whose unit variance is this many times the best are not tried again.
MAX_LAG = 2.0
# Below this unit variance, a second kind of proposal would cost more to fit than it could save.
GOOD_UNIT_VARIANCE = 2.0


def own_draws(
    pilots: Sequence[Pilot], draws: Draws, search: Search, job: Job, is_repeat: bool = False
) -> tuple[Pilot, Draws, Chains]:
    """Alternate between drawing with the proposal's help and fitting it, each time with twice the draws.

    A repeat goes on from our draws alone: new starts in minor modes would undo what the chains have settled.
    """
    density, settings, rng = job.density, job.settings, job.rng
    budget, pilot_budget = settings.min_evaluations, job.later_pilot
    # Short chains of ours reach further than the user's, but make a poorer sample of the bulk.
    given = [draws] if pilots[0].estimate.overlap > TRUSTED_OVERLAP else []
    flows = [_with_extra(pilot.candidate, given) for pilot in _leading(pilots)]
    if search.seeds:
        draws, budget = draws if is_repeat else search.population(draws), 2 * budget
        tried = _mixtures([pilot.candidate for pilot in pilots], draws, [], search, job)
        pilots = run_pilots(tried, draws, density, pilot_budget // 4, rng)
    n_chains = N_SLOW_CHAINS if search.seeds or not density.has_gradient else N_CHAINS
    per_fold = max(min(n_chains, MAX_CHAIN_ELEMENTS // draws.size) // N_FOLDS, MANY_CHAINS)
    chains = Chains.start(draws, N_FOLDS * per_fold, density)
    for _ in range(MAX_ROUNDS):
        density.counter.plan(3 * budget)
        best, kinds = pilots[0], [pilot.candidate for pilot in _leading(pilots)]
        draws = chains.sample(draws, best.proposal, best.candidate.jump_cost, budget, rng)
        if best.estimate.overlap < TRUSTED_OVERLAP / 2 and not search.seeds:  # the ranking may be of wrong draws
            kinds = flows = [_with_extra(kind, []) for kind in candidates(draws, density, rng)]
        pilots = _refitted(flows, _mixtures(kinds, draws, given, search, job), draws, bool(search.seeds), job) or pilots
        best, budget = pilots[0], 2 * budget
        flows = [pilot.candidate for pilot in _leading(pilots) if not pilot.candidate.is_mixture]
        found_more = bool(search.seeds) and search.extend(draws, best.proposal, best.estimate.log_marginal)
        improvable = best.candidate.is_mixture or best.estimate.overlap < TRUSTED_OVERLAP
        pays = improvable and budget < ROUND_SHARE * settings.budget(best.unit_variance)
        if not (found_more or pays or best.estimate.diagnostics.suspects_draws) or 3 * budget > job.remaining:
            break
    # The best of several pilots flatters its candidate, so a new one sizes the run.
    return run_pilot(best.candidate, best.proposal, draws, density, pilot_budget, rng), draws, chains.held_out()


def _refitted(
    flows: Sequence[Candidate], mixed: Sequence[Candidate], draws: Draws, several_modes: bool, job: Job
) -> list[Pilot]:
    """The kind that suits the number of modes, and the other too if that is poor.

    A flow may leave out a minor mode, which matters only beside an error as small as a good mixture's.
    """
    pilots: list[Pilot] = []
    for kinds in (mixed, flows) if several_modes else (flows, mixed):
        if not pilots or pilots[0].unit_variance > GOOD_UNIT_VARIANCE:
            pilots = ranked([*pilots, *run_pilots(kinds, draws, job.density, job.later_pilot, job.rng)])
    return pilots


def _leading(pilots: Sequence[Pilot]) -> list[Pilot]:
    """The best, a close second, and that with the most overlap, whose few large weights may be the draws' fault."""
    widest = max(pilots, key=lambda pilot: pilot.estimate.overlap)
    return [
        p
        for rank, p in enumerate(pilots)
        if not rank or p is widest or (rank == 1 and p.risk < MAX_LAG * pilots[0].risk)
    ]


def _with_extra(candidate: Candidate, given: Sequence[Draws], seeds: Sequence[Draws] = ()) -> Candidate:
    """For our own chains. The `given` draws join both of their folds, and the `seeds` only serve the fit."""
    extra = [*(draws.outside_fold(0, N_FOLDS, len(draws)) for draws in given), *seeds]

    def fit(training: Draws) -> Proposal:
        return candidate.fit(Draws.joined([training, *(part.thinned(len(training)) for part in extra)]))

    return replace(candidate, fit=fit, n_folds=N_FOLDS, witnesses=[draws.fold(0, N_FOLDS) for draws in given])


def _mixtures(
    kinds: Sequence[Candidate], draws: Draws, given: Sequence[Draws], search: Search, job: Job
) -> list[Candidate]:
    """Among several modes, the user's draws may be in the wrong proportions."""
    seeds = search.seed_draws(min(len(draws), MAX_MIXTURE_DRAWS))
    return [
        _with_extra(candidate, [] if seeds else given, seeds)
        for candidate in mixtures(kinds, draws, job.density, search.n_modes)
    ]
