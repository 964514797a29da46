"""Lifts a graph's single-precision arithmetic to double precision.

PyTensor stores a constant such as 3 or 0.5 in the smallest type that holds it, and then takes
its log in single precision. Summed over many observations, that exceeds the estimator's error.
"""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import Cast
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum


def in_float64(graphs: Sequence[Variable]) -> list[Variable]:
    """Every variable keeps its type. Float64 arithmetic reads a float64 copy of each float32 input."""
    same: dict[Variable, Variable] = {}
    widened: dict[Variable, Variable] = {}
    for node in toposort(graphs):
        op, output, inputs = node.op, node.outputs[0], [same.get(v, v) for v in node.inputs]
        arithmetic = isinstance(op, DimShuffle | Sum) or (isinstance(op, Elemwise) and len(node.outputs) == 1)
        lifted = [widened.get(old, new) for old, new in zip(node.inputs, inputs, strict=True)]
        if arithmetic and output.dtype == "float32":
            wide = [v if v.dtype == "bool" else v.astype("float64") for v in lifted]
            is_cast = isinstance(getattr(op, "scalar_op", None), Cast)
            widened[output] = wide[0] if is_cast else pt.sum(wide[0], op.axis) if isinstance(op, Sum) else op(*wide)
        elif arithmetic and output.dtype == "float64" and lifted != inputs:
            same[output] = pt.sum(lifted[0], op.axis) if isinstance(op, Sum) else op(*lifted)
            continue
        if inputs != node.inputs:
            same |= zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True)
    return [widened.get(graph, same.get(graph, graph)) for graph in graphs]
