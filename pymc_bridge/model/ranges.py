"""Interval arithmetic on a graph: bounds that hold for every element, at every value of its inputs."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from scipy import special

from pymc_bridge.model.snapshot import Snapshot


class Range(NamedTuple):
    low: float = -np.inf
    high: float = np.inf
    defined: bool = True  # False if an op may get an argument outside its domain


UNIT, POSITIVE = Range(0, 1), Range(0)
# These are monotone in each argument within their domain, so their extremes lie at corners.
MONOTONE: dict[str, Callable[..., Any]] = {
    "Add": lambda *x: sum(x),
    "Mul": lambda *x: reduce(np.multiply, x),
    "Sub": np.subtract,
    "TrueDiv": np.divide,
    "Reciprocal": np.reciprocal,
    "Pow": np.power,
    "Neg": np.negative,
    "Sqr": np.square,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log2": np.log2,
    "Log10": np.log10,
    "Log1p": np.log1p,
    "Log1mexp": lambda x: np.log(-np.expm1(x)),
    "Sigmoid": special.expit,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Tanh": np.tanh,
    "ArcTanh": np.arctanh,
    "ArcSin": np.arcsin,
    "ArcCos": np.arccos,
    "ArcCosh": np.arccosh,
    "Erf": special.erf,
    "Erfc": special.erfc,
    "Erfinv": special.erfinv,
    "Erfcinv": special.erfcinv,
    "Clip": np.clip,
    "Sign": np.sign,
    "GT": np.greater,
    "GE": np.greater_equal,
    "LT": np.less,
    "LE": np.less_equal,
    **dict.fromkeys(["Maximum", "ScalarMaximum"], np.maximum),
    **dict.fromkeys(["Minimum", "ScalarMinimum"], np.minimum),
    **dict.fromkeys(["Abs", "Identity"], np.positive),
}
EVEN = {"Abs", "Sqr"}
BOUNDED = {"Softmax": UNIT, "Sin": Range(-1, 1), "Cos": Range(-1, 1), "Shape": POSITIVE, "Shape_i": POSITIVE}
# The elements of the output are among those of the first input.
SELECTING = {
    *("DimShuffle", "Reshape", "SpecifyShape", "Alloc", "ViewOp", "ScalarFromTensor", "TensorFromScalar"),
    *("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "ExtractDiag", "All", "Any", "Max", "Min"),
}
KEEP_SIGN = {"Sum", "Prod", "CumOp", "Dot", "Join"}


def op_name(node: Apply) -> str:
    """That of the scalar op, for an elementwise one."""
    op = node.op.scalar_op if type(node.op).__name__ == "Elemwise" else getattr(node.op, "core_op", node.op)
    return type(op).__name__


def ranges(graphs: Sequence[Variable], snapshot: Snapshot, given: Mapping[Variable, Range]) -> dict[Variable, Range]:
    """For every variable that the graphs compute. An unknown op, and an input not `given`, may be any number."""
    found = dict(given)
    with np.errstate(all="ignore"):
        for node in toposort(graphs):
            found |= {v: _of_input(v, snapshot) for v in node.inputs if v not in found}
            inputs = [found[v] for v in node.inputs]
            low, high, defined = _of_output(node, inputs)
            if getattr(node.outputs[0].type, "dtype", None) == "bool":
                low, high = max(low, 0), min(high, 1)
            found |= dict.fromkeys(node.outputs, Range(low, high, defined and all(r.defined for r in inputs)))
    return found


def _of_input(variable: Variable, snapshot: Snapshot) -> Range:
    if not isinstance(variable, Constant | SharedVariable):
        return Range()
    data = variable.data if isinstance(variable, Constant) else snapshot.overrides.get(variable, variable.get_value())
    data = np.asarray(data) if isinstance(data, np.ndarray | np.generic) else np.empty(0)
    return _hull([data.min(), data.max()]) if data.size and data.dtype.kind in "biuf" else Range()


def _hull(values: Sequence[Any]) -> Range:
    """NaN comes from a limit such as 0 * inf, which lies between the other corners."""
    numbers = [float(value) + 0.0 for value in values if value == value]
    return Range(min(numbers), max(numbers)) if numbers else Range()


def _union(parts: Sequence[Range]) -> Range:
    return _hull([end for part in parts for end in part[:2]])


def _of_output(node: Apply, inputs: list[Range]) -> Range:
    name, is_bool = op_name(node), getattr(node.outputs[0].type, "dtype", None) == "bool"
    if name in MONOTONE:
        return _at_corners(name, inputs)
    if name in SELECTING or (name == "Cast" and node.outputs[0].dtype.startswith("float")):
        return inputs[0]
    if name in ("Cast", "Floor", "Ceil"):
        return Range() if is_bool else Range(np.floor(inputs[0].low), np.ceil(inputs[0].high))
    if name in ("AND", "OR") and is_bool:
        return _at_corners("Minimum" if name == "AND" else "Maximum", inputs)
    if name in ("EQ", "NEQ"):
        a, b = inputs
        constant = a.low == a.high and b.low == b.high
        # A variable is finite, although its range may not be.
        apart = a.high < b.low or b.high < a.low or any(r.low == r.high and np.isinf(r.low) for r in inputs)
        return _hull([(constant and a.low == b.low) == (name == "EQ")]) if constant or apart else UNIT
    if name == "Switch":
        condition, *branches = inputs
        return _union(branches[:1] if condition.low > 0 else branches[1:] if condition[:2] == (0, 0) else branches)
    if name in ("MakeVector", "Second"):
        return _union(inputs[name == "Second" :])
    if name in KEEP_SIGN and all(r.low >= 0 for r in inputs):
        return POSITIVE
    return BOUNDED.get(name, Range())


def _at_corners(name: str, inputs: list[Range]) -> Range:
    first, last = inputs[0], inputs[-1]
    whole_power = name == "Pow" and last.low == last.high and last.low % 1 == 0
    if name in EVEN or (whole_power and last.low % 2 == 0):
        first = Range(max(first.low, -first.high, 0), max(-first.low, first.high))
    elif name in ("TrueDiv", "Reciprocal") and last.low < 0 <= last.high:
        return Range()
    elif name == "Pow" and first.low < 0:
        return Range(defined=whole_power)
    if name in ("Add", "Mul") and len(inputs) > 2:
        return reduce(lambda a, b: _at_corners(name, [a, b]), inputs)
    corners = product(*(np.array(r[:2], float) for r in (first, *inputs[1:])))
    values = [MONOTONE[name](*corner) for corner in corners]
    return Range(defined=False) if len(inputs) == 1 and np.isnan(values).any() else _hull(values)
