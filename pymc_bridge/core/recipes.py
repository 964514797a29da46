"""The kinds of proposal, and which of them are worth a trial on a given posterior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import BridgeError
from .density import Array, Density
from .draws import Draws
from .maps.affine import fit_informed, fit_moments
from .maps.base import Chain, Cloud, Fit, fit_chain
from .maps.conditional import Split, fit_conditional
from .maps.margins import fit_margins
from .maps.triangular import fit_triangular
from .proposal import Proposal
from .reference import Reference
from .structure import probe

MAX_DENSE = 3000
MAX_CURVED = 48
# With a sparse hierarchy in hand, a dense fit of more parameters than this is not tried.
MAX_DENSE_RIVAL = 100
MIN_DF = 5.0


@dataclass(frozen=True)
class Recipe:
    name: str
    fit: Callable[[Draws], Proposal]
    cost: int  # density evaluations for one proposal point
    n_folds: int = 2
    max_training: int = 2000
    quick: bool = False  # so cheap that it is tried even after a good result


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
            yield Recipe(split.name, partial(_fit_hierarchy, split, density), cost)
    if has_sparse and size > MAX_DENSE_RIVAL:
        return
    check_dense_size(size)
    if size <= MAX_CURVED:
        yield Recipe("curved", partial(_fit_flat, _flow(size, order), size), 2, quick=size <= 6)
    gaussian = fit_moments if draws.gradient is None else fit_informed
    n_folds = 2 if len(draws) > 20 * size else 4
    fits = [gaussian, partial(fit_margins, max_steps=2)] if MAX_CURVED < size <= 300 else [gaussian]
    name = "gaussian" if len(fits) == 1 else "skewed"
    fit = partial(_fit_flat, fits, size if size <= MAX_CURVED else 0)
    yield Recipe(name, fit, 2, n_folds, max(4000, 10 * size), quick=size <= 6)


def check_dense_size(size: int) -> None:
    if size > MAX_DENSE:
        raise BridgeError(
            f"The model has {size:,} parameters, and no sparse hierarchy among them is used. "
            f"The limit for a dense fit is {MAX_DENSE:,}. Integrate some parameters out, or use "
            "method='auto' on a model with a gradient whose groups depend on few shared parameters."
        )


def _flow(size: int, order: Array | None = None) -> list[Fit]:
    if size == 0:
        return []
    if size > MAX_CURVED:
        return [fit_informed, fit_margins]
    return [partial(fit_moments, order=order), fit_triangular, fit_margins]


def _tail_df(n_heavy: int, misfit: float) -> float:
    """Student t tails that add about as much variance to the log ratios as is there already."""
    return float(np.clip(n_heavy / np.sqrt(2 * misfit + 1e-12), MIN_DF, 200 * MIN_DF))


def _fit_flat(fits: list[Fit], n_heavy: int, draws: Draws) -> Proposal:
    whole: Chain = fit_chain(fits, cloud_of(draws))
    df = MIN_DF
    if n_heavy:
        z, log_det = whole.inverse(draws.x)
        ratios = draws.log_density + log_det - Reference(draws.size).log_density(z)
        df = _tail_df(n_heavy, min(float(np.nan_to_num(ratios.var(), nan=1)), 0.1))
    return Proposal.flat(whole, Reference(draws.size, n_heavy, df), mirror=True)


def _fit_hierarchy(split: Split, density: Density, draws: Draws) -> Proposal:
    conditional, cloud = fit_conditional(split, draws, density)
    n_globals = len(split.globals)
    reference = Reference(draws.size, n_globals, _tail_df(n_globals, 0.03))
    outer = fit_chain(_flow(n_globals), cloud)
    footprint = max(draws.size, len(split.pattern.rows) // 4)
    return Proposal(reference, conditional.given, not split.gaussian, split.globals, outer, footprint)
