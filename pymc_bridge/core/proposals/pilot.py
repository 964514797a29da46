"""Chooses a proposal by small pilot runs, whose points never enter the estimate and so cannot bias it."""

from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.bridge.estimate import estimate_from
from pymc_bridge.core.bridge.log_ratios import collect_log_ratios
from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.sobol import normal_points
from pymc_bridge.core.numerics.statistics import log_mean_exp, resample, weight_ess
from pymc_bridge.core.proposals.candidates import Candidate, candidates
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.settings import Settings

PILOT_BUDGET = 2048
PILOT_POINTS, PILOT_DRAWS = 128, 128
# A unit variance that ends the search for a better proposal: for each parameter, and at most.
GOOD_PER_PARAMETER, GOOD_IN_ALL = 0.003, 0.3
EXACT_LOCALS_OVERLAP = 0.6
MIN_REFITS, MAX_REFITS = 2, 4
REFIT_POINTS, MAX_REFIT_ELEMENTS = 4096, 2**23
MIN_REFIT_ESS = 50


@dataclass(frozen=True)
class Pilot:
    candidate: Candidate
    draws: Draws
    proposal: Proposal  # fitted to all but the first fold of the draws
    misses_mass: bool
    follows_funnels: bool
    unit_variance: float  # the squared error times the evaluations that it took


def choose(draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> Pilot:
    """Another candidate can beat exact locals only by missing a tail, so those are preferred."""
    pilots: list[Pilot] = []
    for candidate in candidates(draws, density, rng):
        if not candidate.exact_locals and any(pilot.follows_funnels for pilot in pilots):
            break
        pilots.append(_run_pilot(candidate, draws, density, settings, rng))
        if pilots[-1].unit_variance < min(GOOD_PER_PARAMETER * draws.size, GOOD_IN_ALL):
            break
    return min(pilots, key=lambda pilot: (not pilot.follows_funnels, pilot.unit_variance))


def _run_pilot(
    candidate: Candidate, draws: Draws, density: Density, settings: Settings, rng: np.random.Generator
) -> Pilot:
    proposal = candidate.fit_without(draws, 0)
    n_points = max(min(PILOT_BUDGET, settings.max_evaluations // 16) // candidate.cost, PILOT_POINTS)
    held_out = draws.fold(0, candidate.n_folds).thinned(max(n_points // 4, PILOT_DRAWS))
    ratios = collect_log_ratios([(proposal, held_out)], density, n_points, rng)
    estimate = estimate_from(ratios, settings.distrust_draws)
    variance = np.nan_to_num(estimate.mcse**2, nan=np.inf)
    unit_variance = float(variance) * ratios.proposal.size * candidate.cost / candidate.full_run_gain
    follows_funnels = candidate.exact_locals and estimate.overlap > EXACT_LOCALS_OVERLAP
    return Pilot(candidate, draws, proposal, estimate.misses_mass, follows_funnels, unit_variance)


def refit(pilot: Pilot, density: Density, settings: Settings, rng: np.random.Generator) -> Pilot | None:
    """Fit repeatedly to the proposal's own weighted points, which go where the draws did not."""
    latest, limit = None, density.counter.done + settings.max_evaluations // 2
    for round_ in range(1, MAX_REFITS + 1):
        affordable = density.counter.done + REFIT_POINTS * (pilot.candidate.cost + 2) < limit
        if not affordable or (own := _own_draws(pilot.proposal, density, rng)) is None:
            break
        latest = pilot = choose(own, density, settings, rng)
        if round_ >= MIN_REFITS and not pilot.misses_mass:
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
    enough = weight_ess(log_weights) > max(MIN_REFIT_ESS, 2 * proposal.size)
    return points[resample(log_weights, rng)] if enough else None
