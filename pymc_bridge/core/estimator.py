"""The tuned estimator for one mode: choose a proposal, size the run, cross-fit, and bridge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .bridge import LogRatios
from .density import Density
from .draws import Draws
from .pilot import Trial, choose, refit
from .proposal import Proposal
from .recipes import MAX_CURVED, MAX_FEW
from .sampling import collect
from .settings import Settings
from .weighting import Weighed, weigh

MIN_HELD_OUT = 400
# One freak weight in a pilot must not buy a longer first run than this.
MAX_FIRST_BUDGET = 2**17
# A refit is tried on weaker evidence than a verdict needs.
REFIT_DISAGREEMENT, REFIT_WEIGHT, REFIT_ESS_SHARE = 3.0, 12.0, 0.1


@dataclass(frozen=True)
class Run:
    name: str
    proposal: Proposal
    ratios: LogRatios
    weighed: Weighed


@dataclass(frozen=True)
class Plan:
    """A proposal for each fold of the draws."""

    trial: Trial
    proposals: Sequence[Proposal]
    draws: Draws
    density: Density
    settings: Settings

    @classmethod
    def of(cls, trial: Trial, draws: Draws, density: Density, settings: Settings) -> "Plan":
        rest = density.map(partial(trial.recipe.fit_without, trial.draws), range(1, trial.recipe.n_folds))
        return cls(trial, [trial.proposal, *rest], draws, density, settings)

    def run(self, budget: float, rng: np.random.Generator) -> Run:
        recipe, settings = self.trial.recipe, self.settings
        n_points = settings.n_proposal or int(budget) // recipe.cost
        held_out = max(n_points // 4, MIN_HELD_OUT) // recipe.n_folds
        folds = [(p, self.draws.fold(k, recipe.n_folds).thinned(held_out)) for k, p in enumerate(self.proposals)]
        self.density.tally.plan((n_points + sum(len(d) for _, d in folds)) * recipe.cost)
        ratios = collect(folds, self.density, n_points, rng)
        weighed = weigh(ratios, settings.doubt_draws, max_iter=settings.max_iter, tol=settings.tol)
        return Run(recipe.name, self.trial.proposal, ratios, weighed)


def bridge(draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> Run:
    """Each run is sized before it starts: stopping once the error looks small would bias it low."""
    limit = density.tally.done + settings.max_evaluations
    density.tally.plan(min(2 * settings.min_evaluations, settings.max_evaluations))

    def room() -> int:
        return int(0.8 * (limit - density.tally.done))  # a fifth goes to the draws

    def first_run(plan: Plan) -> Run:
        return plan.run(min(settings.budget(plan.trial.unit_variance), MAX_FIRST_BUDGET, room()), rng)

    plan = Plan.of(choose(draws, density, settings, rng), draws, density, settings)
    run = first_run(plan)
    if _needs_refit(run, settings) and (
        trial := refit(plan.trial, density, replace(settings, max_evaluations=room()), rng)
    ):
        other_plan = Plan.of(trial, draws, density, replace(settings, doubt_draws=True))
        other = first_run(other_plan)
        if _supersedes(other.weighed, run.weighed):
            plan, run = other_plan, other
    # A pilot can miss a heavy tail. The whole run then serves as the pilot of a larger one.
    spent = run.ratios.proposal.size * plan.trial.recipe.cost
    larger = min(settings.budget(run.weighed.mcse**2 * spent), room())
    if run.weighed.mcse > settings.target_mcse and larger > 1.4 * spent and not settings.n_proposal:
        return plan.run(larger, rng)
    return run


def _needs_refit(run: Run, settings: Settings) -> bool:
    """Whether the draws are in doubt, or gave a proposal that fits the bulk and falls short in a tail.

    Chains and proposal can miss the same neck of a funnel, and such weights are the only sign of it.
    """
    weights, n, tails = run.weighed.weights, run.ratios.proposal.size, run.proposal.tails
    short_tail = weights.ess > REFIT_ESS_SHARE * n and weights.largest_share * n > REFIT_WEIGHT
    mendable = tails is not None and (tails.size <= MAX_FEW or (tails.size == run.proposal.size <= MAX_CURVED))
    doubted = settings.doubt_draws or run.weighed.disagreement > REFIT_DISAGREEMENT or run.weighed.misses_mass
    return doubted or (short_tail and mendable)


def _supersedes(refitted: Weighed, first: Weighed) -> bool:
    """A run that misses mass is low, with too small an error, which the refit then need not beat."""
    found_more = refitted.best.log_marginal > first.best.log_marginal + 2 * first.mcse
    return refitted.proposal_only and (first.misses_mass or found_more or refitted.mcse < 1.5 * first.mcse)
