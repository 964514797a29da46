"""Chooses a proposal by small trials, whose points never enter the estimate and so cannot bias it."""

from dataclasses import dataclass

import numpy as np

from .density import Density
from .draws import Draws
from .proposal import Proposal
from .recipes import Recipe, candidates
from .reference import normal_points
from .sampling import collect
from .settings import Settings
from .statistics import log_mean_exp, resample
from .weighting import Weights, weigh

PILOT_BUDGET = 2048
PILOT_POINTS, PILOT_DRAWS = 128, 128
# A unit variance that ends the search for a better proposal: for each parameter, and at most.
GOOD_FOR_EACH, GOOD_FOR_ALL = 0.003, 0.3
SOUND_OVERLAP = 0.6
MIN_REFITS, MAX_REFITS = 2, 4
REFIT_POINTS, MAX_REFIT_ELEMENTS = 4096, 2**23
MIN_REFIT_ESS = 50


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    draws: Draws
    proposal: Proposal  # fitted to all but the first fold of the draws
    misses_mass: bool
    is_sound: bool
    unit_variance: float  # the squared error times the evaluations that it took


def choose(draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> Trial:
    """A rival can look better than exact locals only by missing a tail, so none is tried against them."""
    trials: list[Trial] = []
    for recipe in candidates(draws, density, rng):
        if not recipe.exact_locals and any(trial.is_sound for trial in trials):
            break
        trials.append(_try(recipe, draws, density, settings, rng))
        if trials[-1].unit_variance < min(GOOD_FOR_EACH * draws.size, GOOD_FOR_ALL):
            break
    return min(trials, key=lambda trial: (not trial.is_sound, trial.unit_variance))


def _try(recipe: Recipe, draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> Trial:
    proposal = recipe.fit_without(draws, 0)
    n_points = max(min(PILOT_BUDGET, settings.max_evaluations // 16) // recipe.cost, PILOT_POINTS)
    held_out = draws.fold(0, recipe.n_folds).thinned(max(n_points // 4, PILOT_DRAWS))
    ratios = collect([(proposal, held_out)], density, n_points, rng)
    weighed = weigh(ratios, settings.doubt_draws)
    variance = np.nan_to_num(weighed.mcse**2, nan=np.inf)
    unit_variance = float(variance) * ratios.proposal.size * recipe.cost / recipe.late_gain
    is_sound = recipe.exact_locals and weighed.even.overlap > SOUND_OVERLAP
    return Trial(recipe, draws, proposal, weighed.misses_mass, is_sound, unit_variance)


def refit(trial: Trial, density: Density, settings: Settings, rng: np.random.Generator) -> Trial | None:
    """Fit again and again to the proposal's own weighted points, which go where the draws did not."""
    latest, limit = None, density.tally.done + settings.max_evaluations // 2
    for round_ in range(1, MAX_REFITS + 1):
        affordable = density.tally.done + REFIT_POINTS * (trial.recipe.cost + 2) < limit
        if not affordable or (own := _own_draws(trial.proposal, density, rng)) is None:
            break
        latest = trial = choose(own, density, settings, rng)
        if round_ >= MIN_REFITS and not trial.misses_mass:
            break
    return latest


def _own_draws(proposal: Proposal, density: Density, rng: np.random.Generator) -> Draws | None:
    """Importance resampling, with the weights truncated as in Ionides (2008)."""
    n = min(REFIT_POINTS, MAX_REFIT_ELEMENTS // proposal.footprint)
    z = normal_points(np.empty((n, 0)), proposal.size, rng)
    x, log_proposal = proposal.transport(z)
    points = Draws.of_rows(x, np.zeros(n, int), density)
    log_weights = np.nan_to_num(points.log_density - log_proposal, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
    for _ in range(2):  # one vast weight inflates the mean that sets its own cap
        log_weights = np.minimum(log_weights, log_mean_exp(log_weights) + np.log(n) / 2)
    enough = Weights.of(log_weights).ess > max(MIN_REFIT_ESS, 2 * proposal.size)
    return points[resample(log_weights, rng)] if enough else None
