"""Where each free variable sits in the flat unconstrained vector, and the way there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot


@dataclass(frozen=True)
class Layout:
    """The unconstrained shape of each free variable, in the order of the vector."""

    shapes: Mapping[Variable, tuple[int, ...]]

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes.values()))

    @property
    def slices(self) -> dict[Variable, slice]:
        ends = np.cumsum([0, *map(prod, self.shapes.values())]).tolist()
        return {rv: slice(*ends[i : i + 2]) for i, rv in enumerate(self.shapes)}

    @property
    def labels(self) -> list[tuple[str, int]]:
        """Each column's variable and place in it, by which another model's columns are matched."""
        return [(rv.name, i) for rv, shape in self.shapes.items() for i in range(prod(shape))]

    def columns(self, rvs: Sequence[Variable]) -> Array:
        slices = self.slices
        return np.array([i for rv in rvs for i in range(slices[rv].start, slices[rv].stop)], int)

    def split(self, x: Array) -> dict[Variable, Array]:
        """The values of each variable, from points along the last axis."""
        return {rv: x[..., own].reshape((*x.shape[:-1], *self.shapes[rv])) for rv, own in self.slices.items()}

    def of(self, rvs: Sequence[Variable]) -> "Layout":
        return Layout({rv: self.shapes[rv] for rv in rvs})

    def names(self, columns: Array) -> str:
        """The variables that own some columns, quoted for a message."""
        return quoted([rv for rv, own in self.slices.items() if ((own.start <= columns) & (columns < own.stop)).any()])


def quoted(variables: Sequence[Variable], at_most: int = 6) -> str:
    more = f" and {len(variables) - at_most} more" if len(variables) > at_most else ""
    return ", ".join(repr(variable.name) for variable in variables[:at_most]) + more


def unconstrain(snapshot: Snapshot, draws: Mapping[Variable, Array]) -> dict[Variable, Array]:
    """Apply the model's transforms. One that reads another variable sees the same draw of it."""
    graphs = {rv: snapshot.unconstrained(rv) for rv in draws if snapshot.model.rvs_to_transforms[rv] is not None}
    return dict(draws) | dict(zip(graphs, snapshot.evaluate(list(graphs.values()), draws), strict=True))


def constrain(snapshot: Snapshot, layout: Layout, x: Array, rvs: Sequence[Variable]) -> dict[Variable, Array]:
    """Some variables on their own scale, at (point, parameter) rows that hold their ancestors."""
    model = snapshot.model
    values = {model.rvs_to_values[rv]: own for rv, own in layout.split(x).items()}
    with compiler_lock():
        return dict(zip(rvs, snapshot.evaluate(model.replace_rvs_by_values(rvs) if rvs else [], values), strict=True))


def flatten(values: Mapping[Variable, Array]) -> tuple[Array, Layout]:
    """Join (draw, ...) arrays into one (draw, parameter) array."""
    flat = np.hstack([array.reshape(len(array), prod(array.shape[1:])) for array in values.values()], dtype=float)
    flat = np.ascontiguousarray(flat)  # the order in memory sets the order of sums, and so their last digits
    return flat, Layout({rv: array.shape[1:] for rv, array in values.items()})
