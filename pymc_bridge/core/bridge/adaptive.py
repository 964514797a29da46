"""The default estimator: choose a proposal, take draws of our own if it needs them, size the run, and bridge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pymc_bridge.core.bridge.estimate import BridgeEstimate, estimate_from
from pymc_bridge.core.bridge.log_ratios import collect_log_ratios
from pymc_bridge.core.chains import Chains
from pymc_bridge.core.density import Density
from pymc_bridge.core.diagnostics import IDEAL_GLOBALS, IDEAL_OVERLAP, TRUSTED_OVERLAP, TRUSTED_UNIT_VARIANCE, judge
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.search import Search
from pymc_bridge.core.proposals.candidates import MAX_MIXTURE_DRAWS, Candidate, candidates, mixtures
from pymc_bridge.core.proposals.pilot import Pilot, fit_without, ranked, run_pilot, run_pilots
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.settings import Settings

MIN_HELD_OUT = 400
# As shares of the smallest budget: a pilot on the user's draws, and one on ours.
FIRST_PILOT, LATER_PILOT = 1 / 16, 1 / 5
MAX_ROUNDS = 5
N_CHAINS, N_CHAINS_FOR_MODES = 128, 512
# One fold of our chains is a pilot's posterior side, and the rest fit the proposal.
OWN_FOLDS = 4
# Another round must cost less than this share of the run that it may shorten.
ROUND_SHARE = 0.25
# The share of a run that goes to new draws for its posterior side.
DRAWS_SHARE = 0.15
# Candidates whose unit variance is this many times the best are not tried again.
MAX_LAG = 2.0
# With this much overlap, Newton steps fit the locals well enough to follow them down a neck.
NEWTON_OVERLAP = 0.8
GOOD_UNIT_VARIANCE = 2.0


@dataclass(frozen=True)
class Run:
    proposal_name: str
    proposal: Proposal
    estimate: BridgeEstimate
    draws: Draws
    are_own_draws: bool
    nan_share: float
    n_nan: int


@dataclass(frozen=True)
class Job:
    density: Density
    settings: Settings
    rng: np.random.Generator
    limit: int  # on the count of evaluations

    @property
    def remaining(self) -> int:
        return self.limit - self.density.counter.done

    @property
    def later_pilot(self) -> int:
        return int(LATER_PILOT * self.settings.min_evaluations)

    def run(self, name: str, folds: Sequence[tuple[Proposal, Draws]], draws: Draws, own: bool, n_points: int) -> Run:
        counter, settings = self.density.counter, self.settings
        done, undefined, textbook = counter.done, counter.undefined, settings.method != "auto"
        ratios = collect_log_ratios(folds, self.density, n_points, self.rng, sobol=not textbook)
        estimate, n_nan = (
            estimate_from(ratios, textbook, settings.max_iter, settings.tol),
            counter.undefined - undefined,
        )
        return Run(name, folds[0][0], estimate, draws, own, n_nan / (counter.done - done), n_nan)


def adaptive_bridge(draws: Draws, search: Search, job: Job) -> Run:
    """Every run is sized before it starts, and kept whatever its value and error: choosing by those biases it."""
    density, settings = job.density, job.settings
    density.counter.plan(2 * settings.min_evaluations)
    budget = int(FIRST_PILOT * settings.min_evaluations)
    pilots = run_pilots(candidates(draws, density, job.rng), draws, density, budget, job.rng)
    best, overlap = pilots[0], max(pilot.estimate.overlap for pilot in pilots)
    error = np.sqrt(best.unit_variance / settings.budget(best.unit_variance))
    search.explore(draws, best.proposal, best.estimate.log_marginal, error, overlap)
    if _trusts_draws(pilots[0]) and not search.seeds:
        run = _cross_fitted_run(pilots[0], draws, job)
        found = run.estimate.diagnostics
        if not found.converged or (judge(found, of_user_draws=True).reliable and not found.suspects_draws):
            return run
    if search.seeds:
        seen = Draws.joined([draws, *search.seed_draws(MAX_MIXTURE_DRAWS)])
        job = replace(job, density=density.guarded(seen.x, seen.log_density))
    pilot, training, chains = own_draws(pilots, draws, search, job)
    run = _run_on_own_draws(pilot, training, chains, job)
    if run.estimate.diagnostics.suspects_draws and job.remaining > 4 * settings.min_evaluations:
        run = _run_on_own_draws(*own_draws([pilot], run.draws, search, job), job)
    return run


def follows_funnels(draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> bool:
    """Whether a proposal with Newton steps fits. Those go down a neck by themselves, and keep a model sparse."""
    kinds = (kind for kind in candidates(draws, density, rng) if kind.hierarchy)
    pilots = run_pilots(kinds, draws, density, int(FIRST_PILOT * settings.min_evaluations), rng)
    return any(
        pilot.estimate.overlap > NEWTON_OVERLAP and len(pilot.proposal.globals) < draws.size / 3 for pilot in pilots
    )


def _trusts_draws(pilot: Pilot) -> bool:
    good = pilot.estimate.overlap > TRUSTED_OVERLAP and pilot.unit_variance < TRUSTED_UNIT_VARIANCE
    good |= pilot.estimate.overlap > IDEAL_OVERLAP and 0 < len(pilot.proposal.globals) <= IDEAL_GLOBALS
    return good and not pilot.estimate.diagnostics.suspects_draws


def own_draws(pilots: Sequence[Pilot], draws: Draws, search: Search, job: Job) -> tuple[Pilot, Draws, Chains]:
    """Alternate between drawing with the proposal's help and fitting it, each time with twice the draws."""
    density, settings, rng = job.density, job.settings, job.rng
    budget, pilot_budget = settings.min_evaluations, job.later_pilot
    # Short chains of ours reach further than the user's, but make a poorer sample of the bulk.
    extra = [draws] if pilots[0].estimate.overlap > TRUSTED_OVERLAP else []
    flows = [_with_extra(pilot.candidate, extra) for pilot in _leading(pilots)]
    if search.seeds:
        draws, budget = search.population(draws), 2 * budget
        tried = _mixtures([pilot.candidate for pilot in pilots], draws, search, job)
        pilots = run_pilots(tried, draws, density, pilot_budget // 4, rng)
    chains = Chains.start(draws, N_CHAINS_FOR_MODES if search.seeds else N_CHAINS, density)
    for _ in range(MAX_ROUNDS):
        density.counter.plan(3 * budget)
        best, kinds = pilots[0], [pilot.candidate for pilot in _leading(pilots)]
        draws = chains.sample(draws, best.proposal, best.candidate.jump_cost, budget, rng)
        if best.estimate.overlap < TRUSTED_OVERLAP / 2 and not search.seeds:  # the ranking may be of wrong draws
            kinds = flows = [_with_extra(kind, []) for kind in candidates(draws, density, rng)]
        pilots = _refitted(flows, _mixtures(kinds, draws, search, job), draws, bool(search.seeds), job)
        best, budget = pilots[0], 2 * budget
        flows = [pilot.candidate for pilot in _leading(pilots) if not pilot.candidate.is_mixture]
        found_more = bool(search.seeds) and search.extend(draws, best.proposal, best.estimate.log_marginal)
        improvable = best.candidate.is_mixture or best.estimate.overlap < TRUSTED_OVERLAP
        pays = improvable and budget < ROUND_SHARE * settings.budget(best.unit_variance)
        if not (found_more or pays or best.estimate.diagnostics.suspects_draws) or 3 * budget > job.remaining:
            break
    # The best of several pilots flatters its candidate, so a new one sizes the run.
    return run_pilot(best.candidate, best.proposal, draws, density, pilot_budget, rng), draws, chains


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
    return [pilots[0], *(pilot for pilot in pilots[1:2] if pilot.risk < MAX_LAG * pilots[0].risk)]


def _with_extra(candidate: Candidate, extra: Sequence[Draws]) -> Candidate:
    """For our own chains, with further draws to train on."""

    def fit(training: Draws) -> Proposal:
        return candidate.fit(Draws.joined([training, *(part.thinned(len(training)) for part in extra)]))

    return replace(candidate, fit=fit, n_folds=OWN_FOLDS)


def _mixtures(kinds: Sequence[Candidate], draws: Draws, search: Search, job: Job) -> list[Candidate]:
    seeds = search.seed_draws(min(len(draws), MAX_MIXTURE_DRAWS))
    return [_with_extra(candidate, seeds) for candidate in mixtures(kinds, draws, job.density, search.n_modes)]


def _n_points(pilot: Pilot, job: Job) -> int:
    settings = job.settings
    affordable = max(0.7 * job.remaining, settings.min_evaluations)  # the rest goes to the draws
    return settings.n_proposal or int(min(settings.budget(pilot.unit_variance), affordable)) // pilot.candidate.cost


def _cross_fitted_run(pilot: Pilot, draws: Draws, job: Job) -> Run:
    """Each fold of the user's draws is bridged with a proposal that was fitted to the others."""
    candidate, n_points = pilot.candidate, _n_points(pilot, job)
    others = job.density.map(partial(fit_without, candidate, draws), range(1, candidate.n_folds))
    held_out = max(n_points // 4, MIN_HELD_OUT) // candidate.n_folds
    folds = [(p, draws.fold(k, candidate.n_folds).thinned(held_out)) for k, p in enumerate([pilot.proposal, *others])]
    job.density.counter.plan((n_points + sum(len(fold) for _, fold in folds)) * candidate.cost)
    return job.run(candidate.name, folds, draws, False, n_points)


def _run_on_own_draws(pilot: Pilot, training: Draws, chains: Chains, job: Job) -> Run:
    """The chains run on, so that the posterior side played no part in fitting or choosing the proposal."""
    candidate, n_points = pilot.candidate, _n_points(pilot, job)
    budget = max(int(DRAWS_SHARE * n_points * candidate.cost), job.settings.min_evaluations // 2)
    job.density.counter.plan(int(1.2 * n_points * candidate.cost) + budget)
    draws = chains.sample(training, pilot.proposal, candidate.jump_cost, budget, job.rng)
    held_out = draws.thinned_within_chains(max(n_points // 8, MIN_HELD_OUT))
    return job.run(candidate.name, [(pilot.proposal, held_out)], draws, True, n_points)
