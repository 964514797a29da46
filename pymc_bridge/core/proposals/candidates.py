"""The kinds of proposal, and which of them are worth a pilot run on a given posterior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.maps.affine import fit_axes, fit_informed, fit_moments
from pymc_bridge.core.proposals.maps.base import Composition, MapFitter, ScoredPoints, fit_composition
from pymc_bridge.core.proposals.maps.conditional import Hierarchy, fit_conditional
from pymc_bridge.core.proposals.maps.margins import fit_margins
from pymc_bridge.core.proposals.maps.tails import HeavyTails
from pymc_bridge.core.proposals.maps.triangular import fit_funnel, fit_triangular
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.proposals.structure import probe
from pymc_bridge.errors import BridgeError

MAX_DENSE = 3000
MAX_TINY, MAX_FEW, MAX_CURVED, MAX_SKEWED = 6, 8, 48, 300
STRONG_SKEW = 0.5
FUNNEL: list[MapFitter] = [fit_funnel, fit_triangular, fit_margins]
# With a sparse hierarchy in hand, a dense fit of more parameters than this is not tried.
MAX_DENSE_BESIDE_SPARSE = 100
MAX_SMOOTH, MAX_FULL_RUN_GAIN = 4, 150.0


@dataclass(frozen=True)
class Candidate:
    name: str
    fit: Callable[[Draws], Proposal]
    cost: int  # density evaluations for one proposal point
    n_folds: int = 2
    max_training: int = 2000
    full_run_gain: float = 1.0  # how much more precise a full run is than its pilot promises
    exact_locals: bool = False  # and few globals, so that it follows a funnel wherever the draws stop

    def fit_without(self, draws: Draws, fold: int) -> Proposal:
        return self.fit(draws.outside_fold(fold, self.n_folds, self.max_training))


def scored_points(draws: Draws) -> ScoredPoints:
    return ScoredPoints(draws.x, np.zeros_like(draws.x) if draws.gradient is None else draws.gradient)


def candidates(draws: Draws, density: Density, rng: np.random.Generator) -> Iterator[Candidate]:
    """The most promising first, and lazily, so that a good one spares the search for more."""
    size, has_sparse = draws.size, False
    structure = probe(draws, density, rng) if draws.gradient is not None and size > 1 else None
    order = structure.by_nonlinearity(np.arange(size)) if structure else None
    flow: list[MapFitter] = [partial(fit_moments, order=order), fit_triangular, fit_margins]
    curved = Candidate("curved", partial(_fit_flat, flow, True), 2)
    if size <= MAX_TINY:
        yield curved
    for hierarchy in structure.hierarchies(rng) if structure else ():
        has_sparse |= hierarchy.name == "sparse locals" or (hierarchy.cost < 8 and hierarchy.basis is None)
        yield from _hierarchies(hierarchy, density)
    if has_sparse and size > MAX_DENSE_BESIDE_SPARSE:
        return
    check_dense_size(size)
    if MAX_TINY < size <= MAX_CURVED:
        yield curved
    if 1 < size <= MAX_CURVED:
        yield Candidate("funnel", partial(_fit_flat, FUNNEL, True), 2)
    gaussian = fit_moments if draws.gradient is None else fit_informed
    n_folds = 2 if len(draws) > 20 * size else 4
    fits: list[MapFitter] = [gaussian]
    if MAX_CURVED < size <= MAX_SKEWED:
        fits = [*_unskewing(draws.thinned(1000).x), gaussian, partial(fit_margins, max_steps=2)]
    name = "gaussian" if len(fits) == 1 else "skewed"
    fit = partial(_fit_flat, fits, size <= MAX_CURVED)
    yield Candidate(name, fit, 2, n_folds, max(4000, 10 * size))


def _hierarchies(hierarchy: Hierarchy, density: Density) -> Iterator[Candidate]:
    cost, n_globals = hierarchy.cost + (1 if hierarchy.gaussian else 2), len(hierarchy.globals)
    # Exact locals leave a smooth integral over a few globals. Sobol points and controls gain much
    # there, but a costly pilot has too few points to show it.
    smooth = hierarchy.gaussian and hierarchy.basis is None and n_globals <= MAX_SMOOTH
    full_run_gain = min(max(cost / 3, 1) ** 2, MAX_FULL_RUN_GAIN) if smooth else 1
    for flow in [None, FUNNEL] if 2 < n_globals <= 2 * MAX_FEW else [None]:
        fit = partial(_fit_hierarchy, hierarchy, flow, density)
        yield Candidate(
            hierarchy.name,
            fit,
            cost,
            full_run_gain=full_run_gain,
            exact_locals=smooth and len(hierarchy.locals) > n_globals,
        )


def check_dense_size(size: int) -> None:
    if size > MAX_DENSE:
        raise BridgeError(
            f"The model has {size:,} parameters, and no sparse hierarchy among them is used. "
            f"The limit for a dense fit is {MAX_DENSE:,}. Integrate some parameters out, or use "
            "method='auto' on a model with a gradient whose groups depend on few shared parameters."
        )


def _unskewing(x: Array) -> list[MapFitter]:
    """Margins first, where most are so skewed that a Gaussian fit would mix them up."""
    return [fit_axes, fit_margins] if x.shape[1] <= MAX_FEW or np.median(np.abs(stats.skew(x))) > STRONG_SKEW else []


def _globals_flow(x: Array) -> list[MapFitter]:
    """The covariance of many globals is too noisy without their gradients."""
    size = x.shape[1]
    middle: list[MapFitter] = [
        fit_moments if size <= MAX_FEW else fit_informed,
        *[fit_triangular] * (size <= MAX_CURVED),
    ]
    return [*_unskewing(x), *middle, fit_margins] if size else []


def _fit_flat(fits: list[MapFitter], heavy: bool, draws: Draws) -> Proposal:
    tails = HeavyTails.for_size(draws.size) if heavy else None
    return Proposal.flat(fit_composition(fits, scored_points(draws)), draws.size, mirror=True, tails=tails)


def _fit_hierarchy(hierarchy: Hierarchy, flow: list[MapFitter] | None, density: Density, draws: Draws) -> Proposal:
    conditional, points = fit_conditional(hierarchy, draws, density)
    tails = HeavyTails.for_size(len(hierarchy.globals))
    outer = Composition([fit_composition(flow or _globals_flow(points.x), points), tails])
    footprint = max(draws.size, len(hierarchy.pattern.rows) // 4)
    return Proposal(draws.size, conditional.given, not hierarchy.gaussian, hierarchy.globals, outer, footprint, tails)
