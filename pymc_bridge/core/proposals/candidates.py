"""The kinds of proposal, and which of them are worth a pilot run on a given posterior."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.fits import (
    FUNNEL,
    MAX_CURVED,
    MAX_FEW,
    POWER_TAILED,
    UNSKEWED_FUNNEL,
    fit_flow,
    fit_hierarchy,
    fit_long_tailed,
    fit_parts,
    fit_regressed_locals,
    fit_whole_mixture,
    flow_of_globals,
    has_power_tails,
    mixture_of_globals,
    unskewing,
)
from pymc_bridge.core.proposals.maps.affine import fit_axes, fit_informed, fit_moments, fit_shrunk
from pymc_bridge.core.proposals.maps.base import MapFitter
from pymc_bridge.core.proposals.maps.conditional import Hierarchy
from pymc_bridge.core.proposals.maps.margins import fit_margins
from pymc_bridge.core.proposals.maps.triangular import fit_triangular
from pymc_bridge.core.proposals.mixture import StudentMixture, n_components
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.proposals.structure import probe
from pymc_bridge.errors import BridgeError

MAX_DENSE = 3000
MAX_TINY, MAX_SKEWED = 6, 300
# With a sparse hierarchy in hand, a dense fit of more parameters than this is not tried.
MAX_DENSE_BESIDE_SPARSE = 100
MAX_SMOOTH, MAX_FULL_RUN_GAIN = 4, 150.0
MIN_COMPONENTS = 6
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
    # Whether its shape comes from the density itself, so that it follows a neck or an arm wherever the draws stop.
    follows_density: bool = False
    hierarchy: Hierarchy | None = None
    lattice: int = 0  # points for each block of locals
    is_mixture: bool = False
    witnesses: Sequence[Draws] = ()  # further held-out draws, which show the tails that it does not cover

    @property
    def jump_cost(self) -> int:
        """Density evaluations for one point without averaging."""
        return 1 + (self.hierarchy.cost if self.hierarchy else 0)


def candidates(draws: Draws, density: Density, rng: np.random.Generator) -> Iterator[Candidate]:
    """The most promising first, and lazily, so that a good one spares the search for more."""
    size, has_sparse = draws.size, False
    structure = probe(draws, density, rng) if draws.gradient is not None and size > 1 else None
    order = structure.by_nonlinearity(np.arange(size)) if structure else None
    flow: list[MapFitter] = [partial(fit_moments, order=order), fit_triangular, fit_margins]
    curved = Candidate("curved", partial(fit_flow, flow, True), 2)
    if size <= MAX_TINY:
        yield curved
    elif size <= MAX_SKEWED and has_power_tails(draws.thinned(4000).x):
        yield Candidate("power-tailed", partial(fit_flow, POWER_TAILED, False), 2, max_training=4000)
    for hierarchy in structure.hierarchies() if structure else ():
        has_sparse |= hierarchy.name == "sparse locals" or (hierarchy.cost < 8 and hierarchy.basis is None)
        yield from _hierarchical(hierarchy, density)
    if structure and MIN_REGRESSED <= size <= MAX_REGRESSED and len(structure.scales):
        yield Candidate("regressed locals", partial(fit_regressed_locals, structure.scales), 2)
    if has_sparse and size > MAX_DENSE_BESIDE_SPARSE:
        return
    check_dense_size(size)
    if MAX_TINY < size <= MAX_CURVED:
        yield curved
    if 1 < size <= MAX_CURVED:
        yield Candidate("funnel", partial(fit_flow, FUNNEL, True), 2)
    gaussian: MapFitter = fit_informed if draws.gradient is not None else fit_shrunk if size > MAX_TINY else fit_moments
    if 1 < size <= MAX_CURVED:
        yield Candidate("skewed", partial(fit_flow, [fit_axes, fit_margins, gaussian], True), 2, max_training=4000)
        yield Candidate("long-tailed", fit_long_tailed, 2)
    n_folds = 2 if len(draws) > 20 * size else 4
    fits: list[MapFitter] = [gaussian]
    if MAX_CURVED < size <= MAX_SKEWED:
        fits = [*unskewing(draws.thinned(1000).x), gaussian, partial(fit_margins, max_steps=2)]
    name = "gaussian" if len(fits) == 1 else "skewed"
    fit = partial(fit_flow, fits, size <= MAX_CURVED)
    yield Candidate(name, fit, 2, n_folds, max(4000, 10 * size))


def of_parts(mixture: StudentMixture) -> Candidate:
    return Candidate("discrete states", partial(fit_parts, mixture), 1, follows_density=True)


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
                "mixture", partial(fit_whole_mixture, n_modes), 1, max_training=MAX_MIXTURE_DRAWS, is_mixture=True
            )
        else:
            fit = partial(fit_hierarchy, hierarchy, partial(mixture_of_globals, n_modes), base.lattice, density)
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
                partial(fit_hierarchy, hierarchy, partial(flow_of_globals, flow), lattice, density),
                cost,
                full_run_gain=min(max(cost / 3, 1) ** 2, MAX_FULL_RUN_GAIN) if smooth else 1,
                follows_density=smooth and len(hierarchy.locals) > n_globals,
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
