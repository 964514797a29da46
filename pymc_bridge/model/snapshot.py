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
from pytensor.graph import Variable, clone_replace, graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType

from pymc_bridge._compat import Model
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.precision import widened

Array = NDArray[Any]

# Graphs that run once are interpreted: compiling one takes longer than the whole estimate.
INTERPRETED = Mode(linker="py", optimizer="fast_compile")


@contextmanager
def interpreting() -> Iterator[None]:
    """Makes the inner graphs of an op run uncompiled too."""
    with compiler_lock(), pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def descendants(inputs: Sequence[Variable], graphs: Sequence[Variable]) -> set[Variable]:
    """The variables of the graphs that are among the inputs or computed from them."""
    reached = set(inputs) & set(ancestors(graphs))
    for node in toposort(graphs):
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
    return reached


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

    def elements(self, graphs: Iterable[Variable]) -> Array:
        """Those of some graphs that read no free variable, as one vector."""
        return np.concatenate([np.zeros(0), *map(np.ravel, self.evaluate(list(graphs)))])

    @compiler_lock()
    def vectorised(
        self, graphs: Sequence[Any], shapes: Mapping[Variable, tuple[int, ...]], unbatched: Sequence[Variable] = ()
    ) -> Callable[..., list[Array]]:
        """The graphs as a function of (draw, ...) arrays for some of their variables, and of any `unbatched` ones."""
        outputs = self.given_observations([g if isinstance(g, Variable) else pt.as_tensor(g) for g in graphs])
        inputs = {variable: pt.tensor(dtype=variable.dtype, shape=(None, *shape)) for variable, shape in shapes.items()}
        return self.interpreted([*inputs.values(), *unbatched], vectorize_graph(outputs, inputs) if inputs else outputs)

    @compiler_lock()
    def interpreted(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], widen: bool = True
    ) -> Callable[..., list[Array]]:
        """The function's keywords go to `numpy.errstate`. Without `widen` it rounds and overflows as PyMC does."""
        with interpreting():
            graphs = self.freeze(widened(outputs) if widen else outputs)
            function = pytensor.function(
                inputs, graphs, mode=INTERPRETED, on_unused_input="ignore", accept_inplace=True
            )

        def call(*arrays: Array, **errors: Any) -> list[Array]:
            with interpreting(), np.errstate(all="ignore", **errors):
                return function(*(np.asarray(array, v.dtype) for array, v in zip(arrays, inputs, strict=True)))

        return call

    def given_observations(self, graphs: Sequence[Variable]) -> list[Variable]:
        """The graphs with each observed variable at its data, where it would be drawn at random."""
        reached = set(ancestors(graphs, blockers=self.model.basic_RVs))
        given = {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs if rv in reached}
        return graph_replace(list(graphs), given, strict=False) if given else list(graphs)

    def has_own_randomness(self, graph: Variable) -> bool:
        """Whether it holds a distribution that is no variable of the model, such as a mixture's component."""
        named = set(self.model.basic_RVs)
        return any(isinstance(v.type, RandomType) for v in ancestors([graph], blockers=named))

    @cached_property
    def log_factors(self) -> dict[Variable, Variable]:
        """The elementwise log density of each variable and potential, of the unconstrained values."""
        factors = [*self.model.basic_RVs, *self.model.potentials]
        with compiler_lock():
            return dict(zip(factors, self.model.logp(vars=factors, jacobian=True, sum=False), strict=True))

    @cached_property
    def shapes(self) -> dict[Variable, tuple[int, ...]]:
        """The shape of each free variable, on the constrained scale."""
        return {rv: self.shape_of(rv) for rv in self.model.free_RVs}

    def shape_of(self, graph: Variable) -> tuple[int, ...]:
        if None not in graph.type.shape:
            return tuple(graph.type.shape)
        with interpreting():
            mode = Mode("py", "fast_compile").including("ShapeOpt", "canonicalize")
            return tuple(pytensor.function([], self.freeze([pt.as_tensor(graph.shape)])[0], mode=mode)().tolist())

    def unconstrained(self, rv: Variable) -> Variable:
        transform = self.model.rvs_to_transforms[rv]
        return rv if transform is None else transform.forward(rv, *rv.owner.inputs)

    @cached_property
    def observations(self) -> dict[Variable, Array]:
        observed = self.model.observed_RVs
        values = self.evaluate([self.model.rvs_to_values[rv] for rv in observed])
        return dict(zip(observed, values, strict=True))

    def free_parents(self, graphs: Iterable[Variable]) -> list[Variable]:
        """The free variables that the graphs read directly, in the model's order."""
        reached = set(ancestors(graphs, blockers=self.model.basic_RVs))
        return [rv for rv in self.model.free_RVs if rv in reached]
