"""The kinds of proposal, and which of them are worth a trial on a given posterior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import BridgeError
from .density import Density
from .draws import Draws
from .maps.affine import fit_axes, fit_informed, fit_moments
from .maps.base import Chain, Cloud, Fit, fit_chain
from .maps.conditional import Split, fit_conditional
from .maps.margins import fit_margins
from .maps.tails import HeavyTails
from .maps.triangular import fit_triangular
from .proposal import Proposal
from .reference import normal_log_density
from .structure import probe

MAX_DENSE = 3000
MAX_FEW, MAX_CURVED = 8, 48
# With a sparse hierarchy in hand, a dense fit of more parameters than this is not tried.
MAX_DENSE_RIVAL = 100
# Exact locals leave a smooth integral over the globals. If those are few, Sobol points and
# controls gain far more in a full run than a pilot can show.
MAX_SMOOTH, LATE_GAIN = 4, 30.0


@dataclass(frozen=True)
class Recipe:
    name: str
    fit: Callable[[Draws], Proposal]
    cost: int  # density evaluations for one proposal point
    n_folds: int = 2
    max_training: int = 2000
    quick: bool = False  # so cheap that it is tried even after a good result
    late_gain: float = 1.0  # how much more precise a full run is than its pilot promises

    def fit_without(self, draws: Draws, fold: int) -> Proposal:
        return self.fit(draws.outside_fold(fold, self.n_folds, self.max_training))


def cloud_of(draws: Draws) -> Cloud:
    return Cloud(draws.x, np.zeros_like(draws.x) if draws.gradient is None else draws.gradient)


def candidates(draws: Draws, density: Density, rng: np.random.Generator) -> Iterator[Recipe]:
    """The most promising first, and lazily, so that a good one spares the search for more."""
    size, order, has_sparse = draws.size, np.arange(draws.size), False
    if draws.gradient is not None and size > 1:
        structure = probe(draws, density, rng)
        order = structure.by_bend(order)
        for split in structure.splits(rng):
            has_sparse |= split.name == "sparse locals" or (split.cost < 8 and split.basis is None)
            cost = split.cost + (1 if split.gaussian else 2)
            smooth = split.gaussian and split.basis is None and len(split.globals) <= MAX_SMOOTH
            yield Recipe(
                split.name, partial(_fit_hierarchy, split, density), cost, late_gain=LATE_GAIN if smooth else 1
            )
    if has_sparse and size > MAX_DENSE_RIVAL:
        return
    check_dense_size(size)
    if size <= MAX_CURVED:
        flow: list[Fit] = [partial(fit_moments, order=order), fit_triangular, fit_margins]
        yield Recipe("curved", partial(_fit_flat, flow, True), 2, quick=size <= 6)
    gaussian = fit_moments if draws.gradient is None else fit_informed
    n_folds = 2 if len(draws) > 20 * size else 4
    fits: list[Fit] = [gaussian, partial(fit_margins, max_steps=2)] if MAX_CURVED < size <= 300 else [gaussian]
    name = "gaussian" if len(fits) == 1 else "skewed"
    fit = partial(_fit_flat, fits, size <= MAX_CURVED)
    yield Recipe(name, fit, 2, n_folds, max(4000, 10 * size), quick=size <= 6)


def check_dense_size(size: int) -> None:
    if size > MAX_DENSE:
        raise BridgeError(
            f"The model has {size:,} parameters, and no sparse hierarchy among them is used. "
            f"The limit for a dense fit is {MAX_DENSE:,}. Integrate some parameters out, or use "
            "method='auto' on a model with a gradient whose groups depend on few shared parameters."
        )


def _globals_flow(size: int) -> list[Fit]:
    """A few globals are mostly scales, skewed each in its own way. Many need gradients to tame their covariance."""
    if size <= MAX_FEW:
        return [fit_axes, fit_margins, fit_moments, fit_triangular, fit_margins] if size else []
    return [fit_informed, fit_triangular, fit_margins] if size <= MAX_CURVED else [fit_informed, fit_margins]


def _fit_flat(fits: list[Fit], heavy: bool, draws: Draws) -> Proposal:
    tails = HeavyTails.for_size(draws.size) if heavy else None
    return Proposal.flat(fit_chain(fits, cloud_of(draws)), draws.size, mirror=True, tails=tails)


def _fit_hierarchy(split: Split, density: Density, draws: Draws) -> Proposal:
    conditional, cloud = fit_conditional(split, draws, density)
    tails = HeavyTails.for_size(len(split.globals))
    outer = Chain([fit_chain(_globals_flow(tails.size), cloud), tails])
    footprint = max(draws.size, len(split.pattern.rows) // 4)
    return Proposal(draws.size, conditional.given, not split.gaussian, split.globals, outer, footprint, tails)
