"""Lifts a graph's arithmetic in small types to 64 bits.

PyTensor stores a constant such as 3 or 0.5 in the smallest type that holds it. Its log is then taken in single
precision, which over many observations exceeds the estimator's error, and its square can overflow.
"""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Abs, Add, Cast, Mul, Neg, Pow, Sqr, Sub, Switch
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum

SMALL_FLOATS = {"float16", "float32"}
SMALL_INTEGERS = {"int8", "int16", "int32", "uint8", "uint16", "uint32"}


def widened(graphs: Sequence[Variable]) -> list[Variable]:
    """Arithmetic reads a wide copy of each small input. Other ops get the type that they had."""
    same: dict[Variable, Variable] = {}
    wide: dict[Variable, Variable] = {}
    for node in toposort(graphs):
        op, output, inputs = node.op, node.outputs[0], [same.get(v, v) for v in node.inputs]
        scalar_op = getattr(op, "scalar_op", None)
        if isinstance(op, DimShuffle | Sum) or (isinstance(op, Elemwise) and len(node.outputs) == 1):
            lifted = [wide.get(old, new) for old, new in zip(node.inputs, inputs, strict=True)]
            is_lifted = lifted != inputs
            can_overflow = isinstance(scalar_op, Abs | Add | Mul | Neg | Pow | Sqr | Sub) and not isinstance(op, Sum)
            passes_on = is_lifted and (isinstance(op, DimShuffle) or isinstance(scalar_op, Switch))
            if output.dtype in SMALL_FLOATS or (output.dtype in SMALL_INTEGERS and (can_overflow or passes_on)):
                dtype = "float64" if output.dtype in SMALL_FLOATS else "int64"
                wide[output] = _applied(node.op, [v if v.dtype == "bool" else v.astype(dtype) for v in lifted], dtype)
            elif is_lifted and output.dtype in ("float64", "int64", "bool"):
                same[output] = _applied(op, lifted, output.dtype)
                continue
            if output in wide and output.dtype in SMALL_FLOATS:
                same[output] = wide[output].astype(output.dtype)
                continue
        elif isinstance(op, CheckAndRaise) and node.inputs[0] in wide:
            wide[output] = op(wide[node.inputs[0]], *inputs[1:])
        if inputs != node.inputs:
            same |= zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True)
    return [wide.get(graph, same.get(graph, graph)) for graph in graphs]


def _applied(op: DimShuffle | Sum | Elemwise, inputs: Sequence[Variable], dtype: str) -> Variable:
    if isinstance(op, Sum):
        return pt.sum(inputs[0], op.axis).astype(dtype)
    return (inputs[0] if isinstance(getattr(op, "scalar_op", None), Cast) else op(*inputs)).astype(dtype)
