"""Fits each kind of proposal to some draws."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special, stats

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.blocks import BlockAverage, Lattice, Mirror
from pymc_bridge.core.proposals.maps.affine import fit_axes, fit_informed, fit_moments, fit_shrunk
from pymc_bridge.core.proposals.maps.base import Composition, MapFitter, ScoredPoints, fit_composition
from pymc_bridge.core.proposals.maps.conditional import Conditional, Hierarchy, fit_conditional, fit_local_margins
from pymc_bridge.core.proposals.maps.margins import fit_margins
from pymc_bridge.core.proposals.maps.regressed import fit_regressed
from pymc_bridge.core.proposals.maps.tails import HeavyTails, fit_long_tails
from pymc_bridge.core.proposals.maps.triangular import fit_funnel, fit_triangular
from pymc_bridge.core.proposals.mixture import StudentMixture, Warped, fit_mixture
from pymc_bridge.core.proposals.proposal import Average, Flow, JointAverage, Marginal, Proposal

MAX_FEW, MAX_CURVED = 20, 48
STRONG_SKEW = 0.5
FUNNEL: list[MapFitter] = [fit_funnel, fit_triangular, fit_margins]
UNSKEWED_FUNNEL: list[MapFitter] = [fit_axes, fit_margins, *FUNNEL]
POWER_TAILED: list[MapFitter] = [fit_long_tails, fit_margins, fit_shrunk]
# In interquartile ranges: the farthest of 1,000 Cauchy draws is at about 300, and of Student t with 3 degrees at 8.
POWER_TAIL_REACH = 40.0


def has_power_tails(x: Array) -> bool:
    """Whether a quarter of the margins fall off so slowly that moments say nothing of them."""
    return bool(np.mean(np.ptp(x, axis=0) > 2 * POWER_TAIL_REACH * stats.iqr(x, axis=0)) > 0.25)


def scored_points(draws: Draws) -> ScoredPoints:
    return ScoredPoints(draws.x, np.zeros_like(draws.x) if draws.gradient is None else draws.gradient)


def unskewing(x: Array) -> list[MapFitter]:
    """Margins first, where most are so skewed that a Gaussian fit would mix them up."""
    return [fit_axes, fit_margins] if x.shape[1] <= MAX_FEW or np.median(np.abs(stats.skew(x))) > STRONG_SKEW else []


def _globals_flow(x: Array) -> list[MapFitter]:
    """The covariance of many globals is too noisy without their gradients."""
    size = x.shape[1]
    middle: list[MapFitter] = [
        fit_moments if size <= MAX_FEW else fit_informed,
        *[fit_triangular] * (size <= MAX_CURVED),
    ]
    return [*unskewing(x), *middle, fit_margins] if size else []


def fit_long_tailed(draws: Draws) -> Proposal:
    return fit_flow([fit_long_tails, fit_moments], True, draws)


def fit_flow(fits: list[MapFitter], heavy: bool, draws: Draws) -> Proposal:
    tails = HeavyTails.for_size(draws.size) if heavy else None
    return Proposal.of_flow(fit_composition(fits, scored_points(draws)), draws.size, mirror=True, tails=tails)


def fit_whole_mixture(n_modes: int, draws: Draws) -> Proposal:
    return Proposal.of_marginal(_mixture(scored_points(draws), n_modes), draws.size, max(draws.size, 64))


def fit_parts(mixture: StudentMixture, draws: Draws) -> Proposal:
    """Peaks lie off the means of skewed parts, and mostly to the same side."""
    shift = draws.x.mean(0) - special.softmax(mixture.log_joint(draws.x), 0).mean(1) @ mixture.means
    return Proposal.of_marginal(
        replace(mixture, means=mixture.means + shift), draws.size, max(draws.size, len(mixture.means))
    )


def _mixture(points: ScoredPoints, n_modes: int) -> Marginal:
    """One mode needs fewer components once its margins are normal."""
    if n_modes > 1:
        return fit_mixture(points, n_modes)
    margins = fit_composition(
        [fit_axes, fit_margins], ScoredPoints(*(part[:: len(part) // 2000 + 1] for part in points))
    )
    z = margins.inverse(points.x)[0]
    return Warped(margins, fit_mixture(ScoredPoints(z, 0 * z), 1))


def fit_regressed_locals(scales: Array, draws: Draws) -> Proposal:
    conditional, margins, points = fit_regressed(scales, draws)
    marginal, tails = flow_of_globals(None, points)
    return Proposal(draws.size, scales, marginal, conditional.given, JointAverage(True, margins), 2 * draws.size, tails)


def flow_of_globals(fits: list[MapFitter] | None, points: ScoredPoints) -> tuple[Marginal, HeavyTails | None]:
    tails = HeavyTails.for_size(points.x.shape[1])
    return Flow(Composition([fit_composition(fits or _globals_flow(points.x), points), tails]), tails.size), tails


def mixture_of_globals(n_modes: int, points: ScoredPoints) -> tuple[Marginal, HeavyTails | None]:
    return _mixture(points, n_modes), None


def fit_hierarchy(
    hierarchy: Hierarchy,
    fit_globals: Callable[[ScoredPoints], tuple[Marginal, HeavyTails | None]],
    lattice: int,
    density: Density,
    draws: Draws,
) -> Proposal:
    conditional, points = fit_conditional(hierarchy, draws, density)
    marginal, tails = fit_globals(points)
    footprint = max(draws.size, len(hierarchy.pattern.rows) // 4, hierarchy.blocks.footprint if hierarchy.blocks else 0)
    average = _average(hierarchy, conditional, lattice, draws)
    return Proposal(draws.size, hierarchy.globals, marginal, conditional.given, average, footprint, tails)


def _average(hierarchy: Hierarchy, conditional: Conditional, lattice: int, draws: Draws) -> Average:
    blocks = hierarchy.blocks
    if hierarchy.gaussian:
        return JointAverage(mirror=False)
    if blocks and lattice:
        return BlockAverage(blocks, Lattice.of(blocks, lattice))
    margins = fit_local_margins(conditional, draws)
    return BlockAverage(blocks, Mirror(margins)) if blocks else JointAverage(True, margins)
