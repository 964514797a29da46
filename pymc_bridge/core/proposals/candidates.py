"""The kinds of proposal, and which of them are worth a pilot run on a given posterior."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.blocks import BlockAverage, Lattice, Mirror
from pymc_bridge.core.proposals.maps.affine import fit_axes, fit_informed, fit_moments
from pymc_bridge.core.proposals.maps.base import Composition, MapFitter, ScoredPoints, fit_composition
from pymc_bridge.core.proposals.maps.conditional import Conditional, Hierarchy, fit_conditional, fit_local_margins
from pymc_bridge.core.proposals.maps.margins import fit_margins
from pymc_bridge.core.proposals.maps.regressed import fit_regressed
from pymc_bridge.core.proposals.maps.tails import HeavyTails, fit_long_tails
from pymc_bridge.core.proposals.maps.triangular import fit_funnel, fit_triangular
from pymc_bridge.core.proposals.mixture import Warped, fit_mixture, n_components
from pymc_bridge.core.proposals.proposal import Average, Flow, JointAverage, Marginal, Proposal
from pymc_bridge.core.proposals.structure import probe
from pymc_bridge.errors import BridgeError

MAX_DENSE = 3000
MAX_TINY, MAX_CURVED, MAX_SKEWED = 6, 48, 300
STRONG_SKEW = 0.5
FUNNEL: list[MapFitter] = [fit_funnel, fit_triangular, fit_margins]
UNSKEWED_FUNNEL: list[MapFitter] = [fit_axes, fit_margins, *FUNNEL]
# With a sparse hierarchy in hand, a dense fit of more parameters than this is not tried.
MAX_DENSE_BESIDE_SPARSE = 100
MAX_SMOOTH, MAX_FULL_RUN_GAIN = 4, 150.0
MAX_FEW, MIN_COMPONENTS = 20, 6
MIN_REGRESSED, MAX_REGRESSED = 12, 300
SCALAR_LATTICE, VECTOR_LATTICE, MAX_LATTICE_BLOCK = 12, 19, 6
MAX_MIXTURE_DRAWS = 2**14


@dataclass(frozen=True)
class Candidate:
    name: str
    fit: Callable[[Draws], Proposal]
    cost: int  # density evaluations for one proposal point
    n_folds: int = 2
    max_training: int = 2000
    full_run_gain: float = 1.0  # how much more precise a full run is than its pilot promises
    exact_locals: bool = False  # and few globals, so that it follows a funnel wherever the draws stop
    hierarchy: Hierarchy | None = None
    lattice: int = 0  # points for each block of locals
    is_mixture: bool = False

    @property
    def jump_cost(self) -> int:
        """Density evaluations for one point without averaging."""
        return 1 + (self.hierarchy.cost if self.hierarchy else 0)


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
    for hierarchy in structure.hierarchies() if structure else ():
        has_sparse |= hierarchy.name == "sparse locals" or (hierarchy.cost < 8 and hierarchy.basis is None)
        yield from _hierarchical(hierarchy, density)
    if structure and MIN_REGRESSED <= size <= MAX_REGRESSED and len(structure.scales):
        yield Candidate("regressed locals", partial(_fit_regressed, structure.scales), 2)
    if has_sparse and size > MAX_DENSE_BESIDE_SPARSE:
        return
    check_dense_size(size)
    if MAX_TINY < size <= MAX_CURVED:
        yield curved
    if 1 < size <= MAX_CURVED:
        yield Candidate("funnel", partial(_fit_flat, FUNNEL, True), 2)
    gaussian = fit_moments if draws.gradient is None else fit_informed
    if 1 < size <= MAX_CURVED:
        yield Candidate("skewed", partial(_fit_flat, [fit_axes, fit_margins, gaussian], True), 2, max_training=4000)
        yield Candidate("long-tailed", fit_long_tailed, 2)
    n_folds = 2 if len(draws) > 20 * size else 4
    fits: list[MapFitter] = [gaussian]
    if MAX_CURVED < size <= MAX_SKEWED:
        fits = [*_unskewing(draws.thinned(1000).x), gaussian, partial(fit_margins, max_steps=2)]
    name = "gaussian" if len(fits) == 1 else "skewed"
    fit = partial(_fit_flat, fits, size <= MAX_CURVED)
    yield Candidate(name, fit, 2, n_folds, max(4000, 10 * size))


def mixtures(bases: Iterable[Candidate], draws: Draws, density: Density, n_modes: int) -> Iterator[Candidate]:
    """A mixture in place of each candidate's flow. With one mode, it pays only with several components."""
    for base in {(id(base.hierarchy), base.lattice): base for base in bases}.values():
        hierarchy = base.hierarchy
        if (
            n_modes == 1
            and n_components(len(draws), len(hierarchy.globals) if hierarchy else draws.size) < MIN_COMPONENTS
        ):
            continue
        if hierarchy is None or not len(hierarchy.globals):
            yield Candidate(
                "mixture", partial(_fit_flat_mixture, n_modes), 1, max_training=MAX_MIXTURE_DRAWS, is_mixture=True
            )
        else:
            fit = partial(_fit_hierarchy, hierarchy, partial(_mixed_globals, n_modes), base.lattice, density)
            yield Candidate(
                f"{_name(hierarchy, base.lattice)}, mixture",
                fit,
                base.cost,
                2,
                MAX_MIXTURE_DRAWS,
                hierarchy=hierarchy,
                lattice=base.lattice,
                is_mixture=True,
            )


def _hierarchical(hierarchy: Hierarchy, density: Density) -> Iterator[Candidate]:
    n_globals, blocks = len(hierarchy.globals), hierarchy.blocks
    lattices = [0]
    if blocks and blocks.largest <= MAX_LATTICE_BLOCK:
        lattices.append(SCALAR_LATTICE if blocks.largest == 1 else VECTOR_LATTICE)
    for lattice in lattices:
        cost = hierarchy.cost + (lattice or (1 if hierarchy.gaussian else 2))
        exact = hierarchy.gaussian and hierarchy.basis is None
        # Exact locals leave a smooth integral over a few globals. Sobol points and controls gain much
        # there, but a costly pilot has too few points to show it.
        smooth = exact and n_globals <= MAX_SMOOTH
        for flow in [None, UNSKEWED_FUNNEL] if 2 < n_globals <= MAX_FEW and not lattice else [None]:
            yield Candidate(
                _name(hierarchy, lattice),
                partial(_fit_hierarchy, hierarchy, partial(_flowing_globals, flow), lattice, density),
                cost,
                full_run_gain=min(max(cost / 3, 1) ** 2, MAX_FULL_RUN_GAIN) if smooth else 1,
                exact_locals=smooth and len(hierarchy.locals) > n_globals,
                hierarchy=hierarchy,
                lattice=lattice,
            )


def _name(hierarchy: Hierarchy, lattice: int) -> str:
    return "integrated blocks" if lattice else hierarchy.name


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


def fit_long_tailed(draws: Draws) -> Proposal:
    return _fit_flat([fit_long_tails, fit_moments], True, draws)


def _fit_flat(fits: list[MapFitter], heavy: bool, draws: Draws) -> Proposal:
    tails = HeavyTails.for_size(draws.size) if heavy else None
    return Proposal.of_flow(fit_composition(fits, scored_points(draws)), draws.size, mirror=True, tails=tails)


def _fit_flat_mixture(n_modes: int, draws: Draws) -> Proposal:
    return Proposal.of_marginal(_mixture(scored_points(draws), n_modes), draws.size, max(draws.size, 64))


def _mixture(points: ScoredPoints, n_modes: int) -> Marginal:
    """One mode needs fewer components once its margins are normal."""
    if n_modes > 1:
        return fit_mixture(points, n_modes)
    margins = fit_composition(
        [fit_axes, fit_margins], ScoredPoints(*(part[:: len(part) // 2000 + 1] for part in points))
    )
    z = margins.inverse(points.x)[0]
    return Warped(margins, fit_mixture(ScoredPoints(z, 0 * z), 1))


def _fit_regressed(scales: Array, draws: Draws) -> Proposal:
    conditional, margins, points = fit_regressed(scales, draws)
    marginal, tails = _flowing_globals(None, points)
    return Proposal(draws.size, scales, marginal, conditional.given, JointAverage(True, margins), 2 * draws.size, tails)


def _flowing_globals(fits: list[MapFitter] | None, points: ScoredPoints) -> tuple[Marginal, HeavyTails | None]:
    tails = HeavyTails.for_size(points.x.shape[1])
    return Flow(Composition([fit_composition(fits or _globals_flow(points.x), points), tails]), tails.size), tails


def _mixed_globals(n_modes: int, points: ScoredPoints) -> tuple[Marginal, HeavyTails | None]:
    return _mixture(points, n_modes), None


def _fit_hierarchy(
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
