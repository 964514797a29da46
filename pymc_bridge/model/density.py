"""Compiles a model's unconstrained log density and its gradient, once, for a flat vector."""

import inspect
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_pymc
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, clone_replace
from pytensor.link.numba import NumbaLinker

from pymc_bridge.model.float64 import in_float64
from pymc_bridge.model.layout import Layout
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot

# What a model's own checks and factorisations raise at a point outside its domain.
DOMAIN_ERRORS = (ValueError, ArithmeticError, AssertionError)

Fill = Callable[[Array, Array, Array], None]


@numba.njit(nogil=True, cache=True)
def _fill_rows(function, x, out, cursor):  # type: ignore[no-untyped-def]
    """Takes the model as a function pointer, so it is compiled once for all models."""
    while cursor[0] < len(x):
        result = function((x[cursor[0]],))[0]
        for column in range(len(result)):
            out[cursor[0], column] = result[column]
        cursor[0] += 1


def _variadic(jitted: Any) -> Any:
    """PyTensor's function takes `*args` only where it could be cached."""
    return jitted if inspect.getfullargspec(jitted.py_func).varargs else numba.njit(lambda *args: jitted(*args))


@dataclass
class CompiledDensity:
    """Compiles on first use, so that it can be sent to another process as a graph."""

    point: Variable
    output: Variable  # the log density, followed by its gradient if it has one
    has_gradient: bool
    compile_kwargs: Mapping[str, Any]
    extra_inputs: tuple[float, ...] = ()
    _compiled: list[Fill] = field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_compiled": []}

    def at(self, *extra_inputs: float) -> "CompiledDensity":
        """The same compiled function at other values of its extra inputs."""
        return replace(self, extra_inputs=extra_inputs)

    def __call__(self, x: Array, with_gradient: bool = True) -> tuple[Array, Array]:
        fill = self._fill()
        out, cursor = np.empty((len(x), 1 + self.has_gradient * x.shape[1])), np.zeros(1, int)
        if self.extra_inputs:
            x = np.hstack([x, np.tile(self.extra_inputs, (len(x), 1))])
        x = np.require(x, float, ["C", "W"])
        while cursor[0] < len(x):
            try:
                fill(x, out, cursor)
            except DOMAIN_ERRORS:
                out[cursor[0]] = np.nan
                cursor += 1
        return out[:, 0], out[:, 1:]

    def _fill(self) -> Fill:
        if not self._compiled:
            with compiler_lock(), warnings.catch_warnings():
                # The sampler has already given any warning about this graph.
                warnings.simplefilter("ignore")
                if not self._compiled:
                    self._compiled.append(self._compile())
        return self._compiled[0]

    def _compile(self) -> Fill:
        function = compile_pymc([self.point], self.output, **{"mode": "NUMBA", **self.compile_kwargs})
        if isinstance(function.maker.linker, NumbaLinker):
            jitted, vector = _variadic(function.vm.jit_fn), numba.float64[::1]
            jitted.compile((numba.types.UniTuple(vector, 1),))
            pointer = numba.types.FunctionType(jitted.nopython_signatures[0])
            rows = numba.float64[:, ::1]
            loop = _fill_rows.compile((pointer, rows, rows, numba.int64[::1]))
            return lambda x, out, cursor: loop(jitted, x, out, cursor)
        lock = threading.Lock()  # other back ends keep their intermediate results in the function

        def fill(x: Array, out: Array, cursor: Array) -> None:
            with lock:
                while cursor[0] < len(x):
                    out[cursor[0]] = function(x[cursor[0]])
                    cursor += 1

        return fill


@compiler_lock()
def build_density(
    snapshot: Snapshot,
    layout: Layout,
    factors: Sequence[Variable] | None = None,
    compile_kwargs: Mapping[str, Any] | None = None,
    extra_inputs: Sequence[Variable] = (),
) -> CompiledDensity:
    """The sum of some variables' and potentials' log densities (by default all), with Jacobians.

    `extra_inputs` are scalar data containers that stay inputs, so that one compilation serves every
    value of them.
    """
    model = snapshot.model
    logp = model.logp(vars=None if factors is None else list(factors), jacobian=True)
    point = pt.vector("point", dtype="float64", shape=(layout.size + len(extra_inputs),))
    # Static shapes let PyTensor fold the shape arithmetic and drop its checks.
    values = {rv: pt.tensor(dtype=rv.dtype, shape=shape) for rv, shape in layout.shapes.items()}
    (logp,) = snapshot.freeze([in_float64(logp)], keep=extra_inputs)
    logp = rewrite_pregrad(clone_replace(logp, {model.rvs_to_values[rv]: values[rv] for rv in values}))
    try:
        gradients = pt.grad(logp, list(values.values()), disconnected_inputs="ignore")
    except (NullTypeGradError, NotImplementedError):
        gradients = []
    output = pt.concatenate([part.ravel().astype("float64") for part in (logp, *gradients)])
    pieces = {values[rv]: point[own].reshape(layout.shapes[rv]).astype(rv.dtype) for rv, own in layout.slices.items()}
    pieces |= {data: point[layout.size + i].astype(data.dtype) for i, data in enumerate(extra_inputs)}
    present = tuple(float(data.get_value()) for data in extra_inputs)
    return CompiledDensity(point, clone_replace(output, pieces), bool(gradients), compile_kwargs or {}, present)
