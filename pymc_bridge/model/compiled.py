"""Runs a compiled graph on many points, without Python's overhead for each."""

import inspect
import secrets
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Any

import numba
import numpy as np
from numba.core.bytecode import FunctionIdentity
from pymc.pytensorf import compile as compile_pymc
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.link.numba import NumbaLinker
from pytensor.scan.op import Scan

from pymc_bridge.model.families import is_foreign
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array

# What a model's own checks and factorisations raise at a point outside its domain.
DOMAIN_ERRORS = (ValueError, ArithmeticError, AssertionError)

# The columns of a Cholesky factor for which each of its entries costs as much as one number of an elementwise op.
CHOLESKY_SPEED = 50

# Takes points, an input buffer that ends in the settings, an array to fill, and the counters
# (next row, first column, length of the whole output).
Fill = Callable[[Array, Array, Array, Array], None]

# Numba numbers its symbols from 1 in every process. Before PyTensor 3, two cached models could so share a symbol,
# and the second would run the code of the first.
FunctionIdentity._unique_ids = iter(partial(secrets.randbits, 128), None)


@numba.njit(nogil=True)
def _fill_rows(function, x, buffer, out, counters):  # type: ignore[no-untyped-def]
    """Takes the model as a function pointer, so it is compiled once for all models."""
    while counters[0] < len(x):
        row, first = counters[0], counters[1]
        for column in range(x.shape[1]):
            buffer[column] = x[row, column]
        result = function((buffer,))[0]
        for column in range(out.shape[1]):
            out[row, column] = result[first + column]
        counters[0], counters[2] = row + 1, len(result)


with suppress(RuntimeError):  # no directory is writable
    _fill_rows.enable_caching()


def _variadic(jitted: Any) -> Any:
    """PyTensor's function takes `*args` only where it could be cached."""
    return jitted if inspect.getfullargspec(jitted.py_func).varargs else numba.njit(lambda *args: jitted(*args))


def _work(graphs: Sequence[Variable]) -> int:
    total = 0
    for node in toposort(graphs):
        shapes = [[length or 1 for length in v.type.shape] for v in node.outputs if hasattr(v.type, "shape")]
        total += sum(map(prod, shapes))
        if isinstance(node.op, Scan) and isinstance(node.inputs[0], Constant):  # the number of steps
            total += int(node.inputs[0].data) * _work(node.op.inner_outputs)
        elif type(getattr(node.op, "core_op", None)).__name__ == "Cholesky":
            total += prod(shapes[0]) * shapes[0][-1] // CHOLESKY_SPEED
    return total


@dataclass
class RowFunction:
    """From one vector to another. It compiles on first use, so that it can be sent to another process as a graph."""

    point: Variable
    output: Variable
    compile_kwargs: Mapping[str, Any]
    _fill: Fill | None = None
    _length: int = 0

    @cached_property
    def work(self) -> int:
        """The numbers that one call computes: a measure of its cost that is the same on every run."""
        return _work([self.output])

    @cached_property
    def runs_python(self) -> bool:
        """Whether it holds a black box, whose cost is unknown."""
        return any(v.owner and is_foreign(v.owner.op) for v in ancestors([self.output]))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fill": None}

    def __call__(self, x: Array, settings: Array, start: int, stop: int | None) -> Array:
        """Part of the output for each row of `x`, followed by `settings`. A row outside the domain gets NaN."""
        if stop is None and not self._length:
            self(x, settings, 0, 0)
        fill, x = self._fill or self._compile_once(), np.require(x, float, ["C", "W"])
        out, counters = np.empty((len(x), (self._length if stop is None else stop) - start)), np.array([0, start, 0])
        buffer = np.concatenate([np.zeros(x.shape[1]), settings])
        while counters[0] < len(x):
            try:
                fill(x, buffer, out, counters)
            except DOMAIN_ERRORS:
                out[counters[0]] = np.nan
                counters[0] += 1
        self._length = self._length or int(counters[2])
        return out

    def _compile_once(self) -> Fill:
        with compiler_lock(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the sampler has already given any warning about this graph
            self._fill = self._fill or self._compile()
        return self._fill

    def _compile(self) -> Fill:
        function = compile_pymc([self.point], self.output, **{"mode": "NUMBA", **self.compile_kwargs})
        if isinstance(function.maker.linker, NumbaLinker):
            jitted, vector = _variadic(function.vm.jit_fn), numba.float64[::1]
            jitted.compile((numba.types.UniTuple(vector, 1),))
            pointer = numba.types.FunctionType(jitted.nopython_signatures[0])
            rows = numba.float64[:, ::1]
            loop = _fill_rows.compile((pointer, rows, vector, rows, numba.int64[::1]))
            return partial(loop, jitted)
        lock = threading.Lock()  # other back ends keep their intermediate results in the function

        def fill(x: Array, buffer: Array, out: Array, counters: Array) -> None:
            with lock:
                while counters[0] < len(x):
                    buffer[: x.shape[1]] = x[counters[0]]
                    result = function(buffer)
                    out[counters[0]] = result[counters[1] : counters[1] + out.shape[1]]
                    counters[0], counters[2] = counters[0] + 1, len(result)

        return fill
