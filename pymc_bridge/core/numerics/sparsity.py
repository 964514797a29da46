"""Reading a sparse Hessian from a few gradient differences."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pymc_bridge.core.density import Array
from pymc_bridge.core.numerics.cholesky import DenseFactoriser, Elimination, plan_elimination


@dataclass(frozen=True)
class Pattern:
    """Coordinates of one colour move together in one difference.

    Entry k of the Hessian is then row `rows[k]` of the difference for the colour of
    `columns[k]`. The diagonal comes first, and each pair off it appears once.
    """

    colours: Array
    rows: Array
    columns: Array
    factoriser: Elimination | DenseFactoriser

    @property
    def n_colours(self) -> int:
        return int(self.colours.max()) + 1


def find_pattern(graph: sparse.csr_array, max_colours: int, max_dense: int) -> Pattern | None:
    """The pattern of a symmetric graph without loops, or None if it costs too much."""
    size = graph.shape[0]
    rank = np.argsort(np.argsort(-np.diff(graph.indptr), kind="stable"))
    rows, columns = graph.nonzero()
    to_parent = rank[columns] < rank[rows]
    rows, columns = rows[to_parent], columns[to_parent]
    parents = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=graph.shape)
    if np.diff(parents.indptr).max() >= max_colours:
        return None
    colours = _colour(graph + graph @ parents, np.argsort(rank))
    if colours.max() >= max_colours:
        return None
    rows, columns = np.r_[np.arange(size), rows], np.r_[np.arange(size), columns]
    elimination = plan_elimination(rows, columns, size)
    if elimination is None and size > max_dense:
        return None
    return Pattern(colours, rows, columns, elimination or DenseFactoriser(rows, columns))


def _colour(conflicts: sparse.csr_array, order: Array) -> Array:
    """Greedy colouring.

    A coordinate conflicts with its neighbours and with their better-connected neighbours, so
    each of those parents is the only one of its colour that a row sees. A tree then needs two
    colours, however many children a parent has.
    """
    colours = np.full(len(order), -1)
    for i in order:
        taken = set(colours[conflicts.indices[conflicts.indptr[i] : conflicts.indptr[i + 1]]].tolist())
        colours[i] = min(set(range(len(taken) + 1)) - taken)
    return colours
