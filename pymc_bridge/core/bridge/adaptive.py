"""The default estimator for one mode: choose a proposal, size the run, cross-fit, and bridge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pymc_bridge.core.bridge.estimate import BridgeEstimate, estimate_from
from pymc_bridge.core.bridge.log_ratios import collect_log_ratios
from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.candidates import MAX_CURVED, MAX_FEW
from pymc_bridge.core.proposals.pilot import Pilot, choose, refit
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.settings import Settings

MIN_HELD_OUT = 400
# Caps the effect of one extreme weight in a pilot on the size of the first run.
MAX_FIRST_BUDGET = 2**17
# A refit is tried on weaker evidence than a verdict needs.
REFIT_DISAGREEMENT, REFIT_WEIGHT, REFIT_ESS_SHARE = 3.0, 12.0, 0.1


@dataclass(frozen=True)
class Run:
    name: str
    proposal: Proposal
    estimate: BridgeEstimate

    @property
    def n_points(self) -> int:
        return self.estimate.n_points


@dataclass(frozen=True)
class Plan:
    """A proposal for each fold of the draws."""

    pilot: Pilot
    proposals: Sequence[Proposal]
    draws: Draws
    density: Density
    settings: Settings

    @classmethod
    def of(cls, pilot: Pilot, draws: Draws, density: Density, settings: Settings) -> "Plan":
        rest = density.map(partial(pilot.candidate.fit_without, pilot.draws), range(1, pilot.candidate.n_folds))
        return cls(pilot, [pilot.proposal, *rest], draws, density, settings)

    @property
    def cost(self) -> int:
        return self.pilot.candidate.cost

    def run(self, budget: float, rng: np.random.Generator) -> Run:
        candidate, settings = self.pilot.candidate, self.settings
        n_points = settings.n_proposal or int(budget) // candidate.cost
        held_out = max(n_points // 4, MIN_HELD_OUT) // candidate.n_folds
        folds = [(p, self.draws.fold(k, candidate.n_folds).thinned(held_out)) for k, p in enumerate(self.proposals)]
        self.density.counter.plan((n_points + sum(len(d) for _, d in folds)) * candidate.cost)
        ratios = collect_log_ratios(folds, self.density, n_points, rng)
        estimate = estimate_from(ratios, settings.distrust_draws, max_iter=settings.max_iter, tol=settings.tol)
        return Run(candidate.name, self.pilot.proposal, estimate)


def adaptive_bridge(draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> Run:
    """Each run is sized before it starts: stopping once the error looks small would bias it low."""
    limit = density.counter.done + settings.max_evaluations
    density.counter.plan(min(2 * settings.min_evaluations, settings.max_evaluations))

    def remaining() -> int:
        return int(0.8 * (limit - density.counter.done))  # a fifth goes to the draws

    def first_run(plan: Plan) -> Run:
        return plan.run(min(settings.budget(plan.pilot.unit_variance), MAX_FIRST_BUDGET, remaining()), rng)

    plan = Plan.of(choose(draws, density, settings, rng), draws, density, settings)
    run = first_run(plan)
    if _needs_refit(run, settings) and (
        pilot := refit(plan.pilot, density, replace(settings, max_evaluations=remaining()), rng)
    ):
        other_plan = Plan.of(pilot, draws, density, replace(settings, distrust_draws=True))
        other = first_run(other_plan)
        if _supersedes(other.estimate, run.estimate):
            plan, run = other_plan, other
    # A pilot can miss a heavy tail. The whole run then serves as the pilot of a larger one.
    spent = run.n_points * plan.cost
    larger = min(settings.budget(run.estimate.mcse**2 * spent), remaining())
    if run.estimate.mcse > settings.target_mcse and larger > 1.4 * spent and not settings.n_proposal:
        return plan.run(larger, rng)
    return run


def _needs_refit(run: Run, settings: Settings) -> bool:
    """Whether the draws are distrusted, or gave a proposal that fits the bulk and falls short in a tail.

    Chains and proposal can miss the same neck of a funnel, and such weights are the only sign of it.
    """
    weights, n, tails = run.estimate.weights, run.n_points, run.proposal.tails
    short_tail = weights.ess > REFIT_ESS_SHARE * n and weights.largest_share * n > REFIT_WEIGHT
    refittable = tails is not None and (tails.size <= MAX_FEW or (tails.size == run.proposal.size <= MAX_CURVED))
    distrusted = settings.distrust_draws or run.estimate.disagreement > REFIT_DISAGREEMENT or run.estimate.misses_mass
    return distrusted or (short_tail and refittable)


def _supersedes(refitted: BridgeEstimate, first: BridgeEstimate) -> bool:
    """A first run that misses mass understates its error, so the errors are compared only otherwise."""
    found_more = refitted.log_marginal > first.log_marginal + 2 * first.mcse
    return refitted.proposal_only and (first.misses_mass or found_more or refitted.mcse < 1.5 * first.mcse)
