"""The kinds of proposal, and which of them are worth a trial on a given posterior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats

from ..errors import BridgeError
from .density import Array, Density
from .draws import Draws
from .maps.affine import fit_axes, fit_informed, fit_moments
from .maps.base import Chain, Cloud, Fit, fit_chain
from .maps.conditional import Split, fit_conditional
from .maps.margins import fit_margins
from .maps.tails import HeavyTails
from .maps.triangular import fit_funnel, fit_triangular
from .proposal import Proposal
from .structure import probe

MAX_DENSE = 3000
MAX_TINY, MAX_FEW, MAX_CURVED, MAX_SKEWED = 6, 8, 48, 300
STRONG_SKEW = 0.5
FUNNEL: list[Fit] = [fit_funnel, fit_triangular, fit_margins]
# With a sparse hierarchy in hand, a dense fit of more parameters than this is not tried.
MAX_DENSE_RIVAL = 100
MAX_SMOOTH, MAX_LATE_GAIN = 4, 150.0


@dataclass(frozen=True)
class Recipe:
    name: str
    fit: Callable[[Draws], Proposal]
    cost: int  # density evaluations for one proposal point
    n_folds: int = 2
    max_training: int = 2000
    late_gain: float = 1.0  # how much more precise a full run is than its pilot promises
    exact_locals: bool = False  # and few globals, so that it follows a funnel wherever the draws stop

    def fit_without(self, draws: Draws, fold: int) -> Proposal:
        return self.fit(draws.outside_fold(fold, self.n_folds, self.max_training))


def cloud_of(draws: Draws) -> Cloud:
    return Cloud(draws.x, np.zeros_like(draws.x) if draws.gradient is None else draws.gradient)


def candidates(draws: Draws, density: Density, rng: np.random.Generator) -> Iterator[Recipe]:
    """The most promising first, and lazily, so that a good one spares the search for more."""
    size, has_sparse = draws.size, False
    structure = probe(draws, density, rng) if draws.gradient is not None and size > 1 else None
    order = structure.by_bend(np.arange(size)) if structure else None
    flow: list[Fit] = [partial(fit_moments, order=order), fit_triangular, fit_margins]
    curved = Recipe("curved", partial(_fit_flat, flow, True), 2)
    if size <= MAX_TINY:
        yield curved
    for split in structure.splits(rng) if structure else ():
        has_sparse |= split.name == "sparse locals" or (split.cost < 8 and split.basis is None)
        yield from _hierarchies(split, density)
    if has_sparse and size > MAX_DENSE_RIVAL:
        return
    check_dense_size(size)
    if MAX_TINY < size <= MAX_CURVED:
        yield curved
    if 1 < size <= MAX_CURVED:
        yield Recipe("funnel", partial(_fit_flat, FUNNEL, True), 2)
    gaussian = fit_moments if draws.gradient is None else fit_informed
    n_folds = 2 if len(draws) > 20 * size else 4
    fits: list[Fit] = [gaussian]
    if MAX_CURVED < size <= MAX_SKEWED:
        fits = [*_unskewing(draws.thinned(1000).x), gaussian, partial(fit_margins, max_steps=2)]
    name = "gaussian" if len(fits) == 1 else "skewed"
    fit = partial(_fit_flat, fits, size <= MAX_CURVED)
    yield Recipe(name, fit, 2, n_folds, max(4000, 10 * size))


def _hierarchies(split: Split, density: Density) -> Iterator[Recipe]:
    cost, n_globals = split.cost + (1 if split.gaussian else 2), len(split.globals)
    # Exact locals leave a smooth integral over a few globals. Sobol points and controls gain much
    # there, but a costly pilot has too few points to show it.
    smooth = split.gaussian and split.basis is None and n_globals <= MAX_SMOOTH
    late_gain = min(max(cost / 3, 1) ** 2, MAX_LATE_GAIN) if smooth else 1
    for flow in [None, FUNNEL] if 2 < n_globals <= 2 * MAX_FEW else [None]:
        fit = partial(_fit_hierarchy, split, flow, density)
        yield Recipe(split.name, fit, cost, late_gain=late_gain, exact_locals=smooth and len(split.locals) > n_globals)


def check_dense_size(size: int) -> None:
    if size > MAX_DENSE:
        raise BridgeError(
            f"The model has {size:,} parameters, and no sparse hierarchy among them is used. "
            f"The limit for a dense fit is {MAX_DENSE:,}. Integrate some parameters out, or use "
            "method='auto' on a model with a gradient whose groups depend on few shared parameters."
        )


def _unskewing(x: Array) -> list[Fit]:
    """Margins first, where most are so skewed that a Gaussian fit would mix them up."""
    return [fit_axes, fit_margins] if x.shape[1] <= MAX_FEW or np.median(np.abs(stats.skew(x))) > STRONG_SKEW else []


def _globals_flow(x: Array) -> list[Fit]:
    """Many globals need gradients to tame their covariance."""
    size = x.shape[1]
    middle: list[Fit] = [fit_moments if size <= MAX_FEW else fit_informed, *[fit_triangular] * (size <= MAX_CURVED)]
    return [*_unskewing(x), *middle, fit_margins] if size else []


def _fit_flat(fits: list[Fit], heavy: bool, draws: Draws) -> Proposal:
    tails = HeavyTails.for_size(draws.size) if heavy else None
    return Proposal.flat(fit_chain(fits, cloud_of(draws)), draws.size, mirror=True, tails=tails)


def _fit_hierarchy(split: Split, flow: list[Fit] | None, density: Density, draws: Draws) -> Proposal:
    conditional, cloud = fit_conditional(split, draws, density)
    tails = HeavyTails.for_size(len(split.globals))
    outer = Chain([fit_chain(flow or _globals_flow(cloud.x), cloud), tails])
    footprint = max(draws.size, len(split.pattern.rows) // 4)
    return Proposal(draws.size, conditional.given, not split.gaussian, split.globals, outer, footprint, tails)
