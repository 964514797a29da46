"""The tuned estimator for one mode: try proposals, size the run, cross-fit, and bridge."""

from dataclasses import dataclass

import numpy as np

from .bridge import MAX_ITER, TOLERANCE, LogRatios
from .density import Density
from .draws import Draws
from .proposal import Proposal
from .recipes import Recipe, candidates
from .sampling import collect
from .weighting import Weighed, weigh

# Budgets count density evaluations, never seconds, so that a seed fixes the result.
PILOT_BUDGET = 2048
MIN_BUDGET = 2**15
# Up to here a run aims at half the target error, and beyond only at just under it.
EASY_BUDGET = 2**16
MAX_BUDGET = 2**19
PILOT_SETS, PILOT_POINTS, PILOT_DRAWS = 16, 128, 128
MIN_HELD_OUT = 400
# A pilot error, at PILOT_BUDGET, that ends the search for a better proposal.
GOOD_ENOUGH = 0.012


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    target_mcse: float = 0.01
    max_evaluations: int = MAX_BUDGET
    min_evaluations: int = MIN_BUDGET
    n_proposal: int | None = None
    max_iter: int = MAX_ITER
    tol: float = TOLERANCE
    split: bool = True
    doubt_draws: bool = False


@dataclass(frozen=True)
class Run:
    name: str
    proposal: Proposal
    ratios: LogRatios
    weighed: Weighed


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    proposal: Proposal
    unit_variance: float  # the squared error times the evaluations that it took


def bridge(draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> Run:
    """The pilot's points never enter the estimate, so choosing and sizing cannot bias it."""
    start = density.tally.done
    density.tally.plan(min(2 * settings.min_evaluations, settings.max_evaluations))
    trial = _choose(draws, density, settings, rng)
    recipe = trial.recipe
    rest = density.map(lambda fold: _fit(recipe, draws, fold), range(1, recipe.n_folds))
    proposals = [trial.proposal, *rest]

    def run(budget: int) -> Run:
        n_points = settings.n_proposal or budget // recipe.cost
        held_out = max(n_points // 4, MIN_HELD_OUT) // recipe.n_folds
        folds = [(p, draws.fold(k, recipe.n_folds).thinned(held_out)) for k, p in enumerate(proposals)]
        density.tally.plan((n_points + sum(len(d) for _, d in folds)) * recipe.cost)
        ratios = collect(folds, density, n_points, rng)
        weighed = weigh(ratios, settings.doubt_draws, max_iter=settings.max_iter, tol=settings.tol)
        return Run(recipe.name, trial.proposal, ratios, weighed)

    def affordable(unit_variance: float) -> int:
        left = settings.max_evaluations - (density.tally.done - start)
        return int(min(_budget(unit_variance, settings), 0.8 * left))  # a fifth goes to the draws

    budget = affordable(trial.unit_variance)
    result = run(budget)
    # A pilot can miss a heavy tail. The whole run then serves as the pilot of a larger one.
    larger = affordable(result.weighed.mcse**2 * budget)
    if result.weighed.mcse > settings.target_mcse and larger > 1.4 * budget and not settings.n_proposal:
        return run(larger)
    return result


def _budget(unit_variance: float, settings: Settings) -> float:
    at_target = np.nan_to_num(unit_variance, nan=np.inf) / settings.target_mcse**2
    return max(settings.min_evaluations, min(4 * at_target, EASY_BUDGET), 1.5 * at_target)


def _fit(recipe: Recipe, draws: Draws, fold: int) -> Proposal:
    return recipe.fit(draws.outside_fold(fold, recipe.n_folds, recipe.max_training))


def _choose(draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> Trial:
    trials: list[Trial] = []
    for recipe in candidates(draws, density, rng):
        if recipe.quick or not any(t.unit_variance < GOOD_ENOUGH**2 * PILOT_BUDGET for t in trials):
            trials.append(_try(recipe, draws, density, settings, rng))
    return min(trials, key=lambda trial: trial.unit_variance)


def _try(recipe: Recipe, draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> Trial:
    proposal = _fit(recipe, draws, 0)
    n_points = max(min(PILOT_BUDGET, settings.max_evaluations // 16) // recipe.cost, PILOT_POINTS)
    held_out = draws.fold(0, recipe.n_folds).thinned(max(n_points // 4, PILOT_DRAWS))
    ratios = collect([(proposal, held_out)], density, n_points, rng, PILOT_SETS)
    variance = np.nan_to_num(weigh(ratios, settings.doubt_draws).mcse ** 2, nan=np.inf)
    return Trial(recipe, proposal, float(variance) * ratios.proposal.size * recipe.cost)
