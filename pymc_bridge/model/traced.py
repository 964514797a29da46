"""Arrays that remember how a test was made of comparisons, so that its boundary can be found."""

from typing import Any

import numpy as np

from pymc_bridge.model.snapshot import Array

SIGNS = {np.greater: 1, np.greater_equal: 1, np.less: -1, np.less_equal: -1}


class Traced(np.ndarray):
    """The points run along the last axis. Any operation but those below gives an array without a history."""

    margins: Array | None = None  # of a test: (..., point) numbers that are all positive where it holds everywhere
    signed: Array | None = None  # of an absolute value: what it was taken of

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:  # type: ignore[override]
        plain = [np.asarray(x) for x in inputs]
        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        result = np.asarray(getattr(ufunc, method)(*plain, **options)).view(Traced)
        is_and = ufunc in (np.logical_and, np.bitwise_and) and result.dtype == bool and result.ndim > 0
        if is_and and method in ("__call__", "reduce") and all(np.shape(x)[-1:] == result.shape[-1:] for x in inputs):
            result.margins = np.vstack([margins_of(x) for x in inputs])
        elif ufunc in (np.absolute, np.fabs) and method == "__call__":
            result.signed = plain[0]
        elif ufunc in SIGNS and method == "__call__":
            larger, smaller = inputs[:: SIGNS[ufunc]]
            signed = getattr(smaller, "signed", None)
            sides = [smaller] if signed is None else [signed, -signed]
            result.margins = np.array([np.asarray(larger, float) - np.asarray(side) for side in sides])
        return result


def margins_of(test: Any) -> Array:
    """As (margin, point). A test without a history has a margin of 1 or -1."""
    margins = getattr(test, "margins", None)
    margins = np.where(np.asarray(test), 1.0, -1.0) if margins is None else margins
    return margins.reshape(-1, margins.shape[-1])
