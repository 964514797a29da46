"""A model's unconstrained log density, in one graph for every choice of coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, clone_replace

from pymc_bridge._compat import rewrite_pregrad
from pymc_bridge.model.compiled import RowFunction
from pymc_bridge.model.coordinates import Bijection, bijections
from pymc_bridge.model.discrete.states import States
from pymc_bridge.model.discrete.summation import Summation
from pymc_bridge.model.layout import Layout
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.precision import widened
from pymc_bridge.model.snapshot import Array, Snapshot

# Above this work, leaving the gradient out where it is not needed saves more than a second compilation costs.
MIN_WORK_APART = 2**17


class Option(NamedTuple):
    """A variable that has other coordinates."""

    columns: Array
    takes_sites: bool


@dataclass(frozen=True)
class CompiledDensity:
    """The function reads a point; a switch, site precisions and site targets for each option; and any extra inputs.

    It gives the log density and its gradient; that of each discrete state; for each option the variable in the
    coordinates that were not chosen, and the prior's location and scale; and the log factors.
    """

    function: RowFunction
    value_function: RowFunction  # gives the log density first
    has_gradient: bool
    options: Sequence[Option]
    chosen: Sequence[Array | None]  # for each option that is switched on, its (2, element) sites
    extra_inputs: tuple[float, ...] = ()
    states: States | None = None  # of the discrete variables
    part: int = -1  # the one part of their sum that is kept, if it is not negative

    def at(self, *extra_inputs: float) -> "CompiledDensity":
        return replace(self, extra_inputs=extra_inputs)

    def state_statistics(self, x: Array) -> Array:
        assert self.states is not None
        end = self._start(x, 0)
        return self.states.statistics(self.function(x, self._settings, end - prod(self.states.shape), end))

    def choosing(self, chosen: Sequence[Array | None]) -> "CompiledDensity":
        return replace(self, chosen=chosen)

    def __call__(self, x: Array, with_gradient: bool = True) -> tuple[Array, Array]:
        function = self.function if with_gradient else self.value_function
        out = function(x, self._settings, 0, 1 + (with_gradient and self.has_gradient) * x.shape[1])
        return out[:, 0], out[:, 1:]

    def log_factors(self, x: Array) -> Array:
        """The elementwise parts of the log density."""
        return self.function(x, self._settings, self._start(x, len(self.options)), None)

    def prior_moments(self, x: Array, option: int) -> Array:
        """The location and the scale of an option's prior at each point, as (point, 2, element)."""
        start, size = self._start(x, option), len(self.options[option].columns)
        return self.function(x, self._settings, start + size, start + 3 * size).reshape(len(x), 2, size)

    def from_model(self, x: Array) -> Array:
        return self._converted(x, self._settings_with(switched=False))

    def to_model(self, x: Array) -> Array:
        return self._converted(x, self._settings)

    def _converted(self, x: Array, settings: Array) -> Array:
        chosen = [i for i, sites in enumerate(self.chosen) if sites is not None]
        if not chosen:
            return x
        first, converted = self._start(x, chosen[0]), x.copy()
        out = self.function(x, settings, first, self._start(x, chosen[-1]) + len(self.options[chosen[-1]].columns))
        for i in chosen:
            columns = self.options[i].columns
            converted[:, columns] = out[:, self._start(x, i) - first :][:, : len(columns)]
        return converted

    def _start(self, x: Array, option: int) -> int:
        """Where an option's outputs begin."""
        earlier = sum(len(columns) * (1 + 2 * takes_sites) for columns, takes_sites in self.options[:option])
        return 1 + self.has_gradient * x.shape[1] + (prod(self.states.shape) if self.states else 0) + earlier

    @cached_property
    def _settings(self) -> Array:
        return self._settings_with(switched=True)

    def _settings_with(self, switched: bool) -> Array:
        parts: list[Any] = []
        for (columns, takes_sites), sites in zip(self.options, self.chosen, strict=True):
            parts.append([switched and sites is not None])
            if takes_sites:
                parts.append(np.zeros(2 * len(columns)) if sites is None else sites.ravel())
        return np.concatenate([*parts, self.extra_inputs, [self.part] * bool(self.states)], dtype=float)


@compiler_lock()
def build_density(
    snapshot: Snapshot,
    layout: Layout,
    log_factors: Mapping[Variable, Variable] | Summation,
    compile_kwargs: Mapping[str, Any] | None = None,
    extra_inputs: Sequence[Variable] = (),
) -> CompiledDensity:
    """The sum of some log factors, which include those of the layout's variables.

    `extra_inputs` are scalar data containers that stay inputs, so that one compilation serves every value of them.
    """
    states, totals, part = None, [], []
    if isinstance(log_factors, Summation):
        states, totals, part = log_factors.states, [log_factors.totals], [pt.lscalar("part")]
        log_factors = log_factors.log_factors(*part)
    offered = dict(bijections(snapshot, layout, log_factors))

    def build(offered: Mapping[Variable, Bijection]) -> CompiledDensity:
        point, (value, output), has_gradient = _graph(
            snapshot, layout, list(log_factors.values()), offered, totals, [*extra_inputs, *part]
        )
        function = RowFunction(point, output, compile_kwargs or {})
        is_costly = has_gradient and (function.work > MIN_WORK_APART or function.runs_python)
        return CompiledDensity(
            function,
            RowFunction(point, value, function.compile_kwargs) if is_costly else function,
            has_gradient,
            [Option(layout.columns([rv]), bool(bijection.moments)) for rv, bijection in offered.items()],
            [None] * len(offered),
            tuple(float(data.get_value()) for data in extra_inputs),
            states,
        )

    density = build(offered)
    # The centre of a family may lack the gradient that its density has.
    return plain if offered and not density.has_gradient and (plain := build({})).has_gradient else density


def _graph(
    snapshot: Snapshot,
    layout: Layout,
    log_factors: Sequence[Variable],
    offered: Mapping[Variable, Bijection],
    totals: Sequence[Variable],
    extra_inputs: Sequence[Variable],
) -> tuple[Variable, list[Variable], bool]:
    n_settings = sum(1 + len(bijection.moments) * prod(layout.shapes[rv]) for rv, bijection in offered.items())
    point = pt.vector("point", dtype="float64", shape=(layout.size + n_settings + len(extra_inputs),))
    # Static shapes let PyTensor fold the shape arithmetic and drop its checks.
    inputs = {rv: pt.tensor(dtype=rv.dtype, shape=shape) for rv, shape in layout.shapes.items()}
    values: dict[Variable, Variable] = {}
    log_jacobians, by_option, at = [], [], layout.size
    for rv, given in inputs.items():  # parents come first
        value, shape = snapshot.model.rvs_to_values[rv], layout.shapes[rv]
        values[value] = given
        if rv in offered:
            bijection, switch, size = offered[rv], point[at] > 0, prod(shape)
            sites = [
                point[at + 1 + i * size : at + 1 + (i + 1) * size].reshape(shape) for i in range(len(bijection.moments))
            ]
            bijection, at = bijection.with_sites(*sites) if sites else bijection, at + 1 + len(sites) * size
            graphs = [*bijection.to_model(given), bijection.from_model(given), *bijection.moments]
            mapped, log_jacobian, inverse, *moments = clone_replace(graphs, values)
            switched = pt.switch(switch, mapped, given).astype(rv.dtype)
            values[value] = pt.specify_shape(switched, shape) if shape else switched
            log_jacobians.append(pt.switch(switch, log_jacobian, 0.0))
            by_option += [pt.switch(switch, mapped, inverse), *moments]
    graphs = clone_replace([*totals, *log_factors], values)
    reported = [*graphs[: len(totals)], *by_option]
    parts = [*reported, *log_jacobians, *graphs[len(totals) :]]
    parts = rewrite_pregrad(snapshot.freeze(widened(parts), keep=extra_inputs))
    log_density = pt.add(*(part.sum() for part in parts[len(reported) :]), np.float64(0))
    try:
        gradients = pt.grad(log_density, list(inputs.values()), disconnected_inputs="ignore")
    except (NullTypeGradError, NotImplementedError):
        gradients = []
    output = pt.concatenate([part.ravel().astype("float64") for part in (log_density, *gradients, *parts)])
    pieces = {inputs[rv]: point[own].reshape(layout.shapes[rv]).astype(rv.dtype) for rv, own in layout.slices.items()}
    pieces |= {data: point[at + i].astype(data.dtype) for i, data in enumerate(extra_inputs)}
    return point, clone_replace([log_density[None], output], pieces), bool(gradients)
