"""A model with its data held fixed, so that nothing here has to change the user's model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.graph import Variable, clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors

from pymc_bridge._compat import Model
from pymc_bridge.model.float64 import in_float64
from pymc_bridge.model.lock import compiler_lock

Array = NDArray[Any]

# Graphs that run once are interpreted: compiling one takes longer than the whole estimate.
INTERPRETED = Mode(linker="py", optimizer="fast_compile")


@contextmanager
def interpreting() -> Iterator[None]:
    """Makes the inner graphs of an op run uncompiled too."""
    with compiler_lock(), pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


@dataclass(frozen=True)
class Snapshot:
    """`overrides` replace the present values of the model's data containers."""

    model: Model
    overrides: Mapping[Variable, Array] = field(default_factory=dict)

    def freeze(self, graphs: Sequence[Variable], keep: Iterable[Variable] = ()) -> list[Variable]:
        """The graphs with constants in place of their shared data."""
        kept = set(keep)
        constants = {
            shared: shared.type.make_constant(shared.type.filter(self.overrides.get(shared, shared.get_value())))
            for shared in ancestors(graphs)
            if isinstance(shared, SharedVariable) and hasattr(shared.type, "dtype") and shared not in kept
        }
        return list(clone_replace(list(graphs), constants) if constants else graphs)

    def evaluate(self, graphs: Sequence[Any], draws: Mapping[Variable, Array] | None = None) -> list[Array]:
        """Evaluate graphs. Those that read a variable in `draws` gain its leading axis."""
        draws = draws or {}
        shapes = {rv: values.shape[1:] for rv, values in draws.items()}
        return self.vectorised(graphs, shapes)(*draws.values()) if graphs else []

    @compiler_lock()
    def vectorised(
        self, graphs: Sequence[Any], shapes: Mapping[Variable, tuple[int, ...]]
    ) -> Callable[..., list[Array]]:
        """The graphs as a function of (draw, ...) arrays for some of their variables."""
        outputs = [graph if isinstance(graph, Variable) else pt.as_tensor(graph) for graph in graphs]
        inputs = {variable: pt.tensor(dtype=variable.dtype, shape=(None, *shape)) for variable, shape in shapes.items()}
        if inputs:
            observed = {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
            outputs = vectorize_graph(outputs, {**inputs, **observed})
        with interpreting():
            function = pytensor.function(
                list(inputs.values()),
                self.freeze(in_float64(outputs)),
                mode=INTERPRETED,
                on_unused_input="ignore",
                accept_inplace=True,
            )

        def call(*arrays: Array) -> list[Array]:
            with interpreting(), np.errstate(all="ignore"):
                return function(*(array.astype(v.dtype, copy=False) for array, v in zip(arrays, inputs, strict=True)))

        return call

    @cached_property
    def shapes(self) -> dict[Variable, tuple[int, ...]]:
        """The shape of each free variable, on the constrained scale."""
        shapes = {rv: rv.type.shape for rv in self.model.free_RVs}
        unknown = [rv for rv, shape in shapes.items() if None in shape]
        if unknown:
            graphs = self.freeze([pt.as_tensor(rv.shape) for rv in unknown])
            with interpreting():
                found = pytensor.function(
                    [], graphs, mode=Mode("py", "fast_compile").including("ShapeOpt", "canonicalize")
                )()
            shapes |= {rv: tuple(shape.tolist()) for rv, shape in zip(unknown, found, strict=True)}
        return shapes

    @cached_property
    def observations(self) -> dict[Variable, Array]:
        observed = self.model.observed_RVs
        values = self.evaluate([self.model.rvs_to_values[rv] for rv in observed])
        return dict(zip(observed, values, strict=True))

    def free_parents(self, graphs: Iterable[Variable]) -> list[Variable]:
        """The free variables that the graphs read directly, in the model's order."""
        reached = set(ancestors(graphs, blockers=self.model.basic_RVs))
        return [rv for rv in self.model.free_RVs if rv in reached]
