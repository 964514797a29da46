"""Cholesky factors of one precision matrix per point, all with the same pattern of zeros.

Arrays here are (entry or coordinate, point), so that a gather reads whole rows.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from pymc_bridge.core.density import Array

# Past this many neighbours at elimination, LAPACK on the full matrix is the faster route.
MAX_SPARSE_DEGREE = 24


class Root(Protocol):
    """R such that R R' is the precision."""

    @property
    def log_det(self) -> Array: ...

    def solve(self, v: Array) -> Array: ...

    def solve_transposed(self, v: Array) -> Array: ...

    def times_transposed(self, v: Array) -> Array: ...


@dataclass(frozen=True)
class Scatter:
    """Subtracts rows from the rows that they target, where targets may repeat."""

    targets: Array
    adder: sparse.csr_array

    @classmethod
    def to(cls, targets: Array) -> "Scatter":
        unique, slot = np.unique(targets, return_inverse=True)
        entries = (np.ones(len(slot)), (slot, np.arange(len(slot))))
        return cls(unique, sparse.csr_array(entries, shape=(len(unique), len(slot))))

    def subtract(self, rows: Array, total: Array) -> None:
        total[self.targets] -= self.adder @ rows


@dataclass(frozen=True)
class Level:
    """Coordinates that do not touch each other, and so are eliminated in one array operation."""

    pivots: Array
    edges: Array  # for each edge: its entry, its pivot, and the later coordinate that it reaches
    own: Array
    later: Array
    pairs: Array  # pairs of edges that share a pivot
    to_entries: Scatter
    to_own: Scatter
    to_later: Scatter


@dataclass(frozen=True)
class Elimination:
    """The order of work for a sparse L D L' factorisation. Entry i < size is diagonal."""

    levels: list[Level]
    n_entries: int

    def factor(self, entries: Array, floor: Array, fallback: Array) -> "SparseRoot":
        work = np.zeros((self.n_entries, entries.shape[1]))
        work[: len(entries)] = entries
        for level in self.levels:
            pivots = work[level.pivots]
            usable = pivots > floor[level.pivots, None]
            work[level.pivots] = np.where(usable, pivots, fallback[level.pivots, None])
            column = work[level.edges]
            work[level.edges] = scaled = column / work[level.own]
            level.to_entries.subtract(scaled[level.pairs[0]] * column[level.pairs[1]], work)
        return SparseRoot(self.levels, work, np.sqrt(work[: len(floor)]))


@dataclass(frozen=True)
class SparseRoot:
    levels: list[Level]
    entries: Array
    diagonal: Array

    @property
    def log_det(self) -> Array:
        return np.log(self.diagonal).sum(0)

    def solve(self, v: Array) -> Array:
        v = np.array(v, order="C")
        for level in self.levels:
            level.to_later.subtract(self.entries[level.edges] * v[level.own], v)
        return v / self.diagonal

    def solve_transposed(self, v: Array) -> Array:
        v = np.divide(v, self.diagonal, order="C")
        for level in reversed(self.levels):
            level.to_own.subtract(self.entries[level.edges] * v[level.later], v)
        return v

    def times_transposed(self, v: Array) -> Array:
        v = np.array(v, order="C")
        for level in self.levels:
            level.to_own.subtract(-self.entries[level.edges] * v[level.later], v)
        return v * self.diagonal


def plan_elimination(rows: Array, columns: Array, size: int) -> Elimination | None:
    """Eliminate independent sets of low degree. None if the factor would not stay sparse."""
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    entry = {frozenset(pair): index for index, pair in enumerate(pairs)}
    neighbours: dict[int, set[int]] = {i: set() for i in range(size)}
    for i, j in zip(rows[size:].tolist(), columns[size:].tolist(), strict=True):
        neighbours[i].add(j)
        neighbours[j].add(i)
    levels = []
    while neighbours:
        lowest = min(map(len, neighbours.values()))
        if lowest > MAX_SPARSE_DEGREE:
            return None
        levels.append(_eliminate_level(neighbours, entry, lowest + 1))
    return Elimination(levels, len(entry))


def _eliminate_level(neighbours: dict[int, set[int]], entry: dict[frozenset[int], int], max_degree: int) -> Level:
    pivots: list[int] = []
    edges: list[tuple[int, int, int]] = []
    pairs: list[tuple[int, int, int]] = []
    touched: set[int] = set()
    for pivot in sorted(neighbours, key=lambda i: len(neighbours[i])):
        if pivot in touched or len(neighbours[pivot]) > max_degree:
            continue
        later, first = sorted(neighbours.pop(pivot)), len(edges)
        pivots.append(pivot)
        touched.update(later)
        for a, i in enumerate(later):
            edges.append((entry[frozenset((pivot, i))], pivot, i))
            neighbours[i].update(later)
            neighbours[i] -= {pivot, i}
            for b, j in enumerate(later[: a + 1]):
                target = entry.setdefault(frozenset((i, j)), len(entry))
                pairs.append((first + a, first + b, target))
    index, own, reached = np.array(edges, int).reshape(-1, 3).T
    pair_table = np.array(pairs, int).reshape(-1, 3).T
    scatters = (Scatter.to(targets) for targets in (pair_table[2], own, reached))
    return Level(np.array(pivots), index, own, reached, pair_table[:2], *scatters)


@dataclass(frozen=True)
class DenseFactoriser:
    rows: Array
    columns: Array

    def factor(self, entries: Array, floor: Array, fallback: Array) -> "DenseRoot":
        matrices = np.zeros((entries.shape[1], len(floor), len(floor)))
        matrices[:, self.rows, self.columns] = matrices[:, self.columns, self.rows] = entries.T
        roots = []
        for matrix in matrices:
            root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
            usable = not failed and (root.diagonal() ** 2 > floor).all()
            roots.append(root if usable else np.diag(np.sqrt(fallback)))
        return DenseRoot(roots)


@dataclass(frozen=True)
class DenseRoot:
    roots: list[Array]

    @property
    def log_det(self) -> Array:
        return np.log([root.diagonal() for root in self.roots]).sum(1)

    def solve(self, v: Array, transposed: bool = False) -> Array:
        pairs = zip(self.roots, v.T, strict=True)
        return np.array([lapack.dtrtrs(r, b, lower=True, trans=transposed)[0] for r, b in pairs]).T

    def solve_transposed(self, v: Array) -> Array:
        return self.solve(v, transposed=True)

    def times_transposed(self, v: Array) -> Array:
        return np.array([b @ root for root, b in zip(self.roots, v.T, strict=True)]).T
