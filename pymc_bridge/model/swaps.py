"""Label swaps and sign flips that might leave a model's density as it was."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod
from typing import TypeVar

import numpy as np
from pytensor.graph import Variable
from scipy import sparse

from pymc_bridge.model.layout import Layout
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot
from pymc_bridge.model.transforms import transform_names

MAX_LABELS = 20
MAX_SUBSETS = 64
MAX_SWAPS = 600

Axis = tuple[Variable, int]
T = TypeVar("T")


@compiler_lock()
def candidate_swaps(snapshot: Snapshot, layout: Layout) -> list[sparse.csr_array]:
    """Linear maps of the unconstrained vector, each its own inverse. The density decides which hold."""
    columns = {rv: np.arange(own.start, own.stop).reshape(layout.shapes[rv]) for rv, own in layout.slices.items()}
    names = {rv: transform_names(rv, snapshot.model) for rv in columns}
    simplex = [rv for rv in columns if names[rv] == ["simplex"]]
    plain = [rv for rv in columns if layout.shapes[rv] == snapshot.shapes[rv] and "ordered" not in names[rv]]
    signed = [rv for rv in plain if "log" not in names[rv]]
    swaps = [_flip([columns[rv] for rv in subset], layout.size) for subset in _subsets(signed)]
    for length in range(2, MAX_LABELS + 1):
        axes = [(rv, i) for rv in plain + simplex for i, n in enumerate(snapshot.shapes[rv]) if n == length]
        for subset in _subsets(axes):
            pairs = (
                combinations(range(length), 2) if length <= 7 else zip(range(length - 1), range(1, length), strict=True)
            )
            swaps += [_exchange(subset, pair, columns, simplex, layout.size) for pair in pairs]
            if all(rv in signed for rv, _ in subset):
                swaps += [_flip([columns[rv].take(k, i) for rv, i in subset], layout.size) for k in range(length)]
            if len(swaps) > MAX_SWAPS:
                break
    return swaps


def _subsets(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """The whole, then the smallest and largest parts, as far as they are few."""
    n = len(items)
    sizes = sorted(range(1, n + 1), key=lambda size: min(size, n - size))
    subsets = (subset for size in sizes for subset in combinations(items, size))
    return (subset for _, subset in zip(range(MAX_SUBSETS), subsets, strict=False))


def _flip(parts: Sequence[Array], size: int) -> sparse.csr_array:
    signs = np.ones(size)
    for part in parts:
        signs[part] = -1
    return sparse.csr_array((signs, np.arange(size), np.arange(size + 1)), shape=(size, size))


def _exchange(
    axes: Sequence[Axis], pair: tuple[int, int], columns: dict[Variable, Array], simplex: list[Variable], size: int
) -> sparse.csr_array:
    """A simplex has one more label than columns. That label's column is minus the sum of the rest."""
    source = np.arange(size)
    sums: list[Array] = []
    for rv in dict.fromkeys(rv for rv, _ in axes):
        own = columns[rv]
        labels = own
        if rv in simplex:
            last = size + len(sums) + np.arange(prod(own.shape[:-1])).reshape(*own.shape[:-1], 1)
            labels = np.concatenate([own, last], -1)
            sums += list(own.reshape(-1, own.shape[-1]))
        for axis in (axis for other, axis in axes if other is rv):
            order = np.arange(labels.shape[axis])
            order[list(pair)] = pair[::-1]
            labels = labels.take(order, axis)
        source[own] = labels[..., : own.shape[-1]]
    lengths = np.r_[0, np.ones(size, int), [len(row) for row in sums]].astype(int)
    indices = np.concatenate([np.arange(size), *sums])
    signs = np.where(np.arange(len(indices)) < size, 1.0, -1.0)
    return sparse.csr_array((signs, indices, lengths.cumsum()), shape=(size + len(sums), size))[source]
