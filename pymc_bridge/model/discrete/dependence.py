"""Which elements of the discrete variables meet in a term of the log density, read from its graph.

Every element of every array in the graph is labelled with one discrete element that it depends on, or with NONE.
Two labels that meet are linked. An unknown op links all that enter it, which can cost time but never accuracy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise
from scipy import sparse

from pymc_bridge.model.snapshot import Array

NONE = -1
INDEXING = {"Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"}
# These move the elements of their first input, as their other inputs say.
MOVING = {"DimShuffle", "Reshape", "SpecifyShape", "Alloc", "Repeat", *INDEXING}
ALONG_AXES = {"Softmax", "LogSoftmax", "CumOp"}
COPYING = {"ViewOp", "ScalarFromTensor", "TensorFromScalar"}


def components(
    terms: Sequence[Variable], labels: Mapping[Variable, Array], values: Mapping[Variable, Any]
) -> tuple[Array, list[Array]]:
    """The component of each labelled element, and that of each element of the terms, or NONE.

    `values` has one value of every input and output of the nodes that depend on the labelled variables.
    """
    tracer = _Tracer(values, dict(labels))
    for node in toposort(terms):
        if any(variable in tracer.labels for variable in node.inputs):
            tracer.visit(node)
    size, pairs = sum(own.size for own in labels.values()), np.hstack([np.zeros((2, 0), int), *tracer.links])
    graph = sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (size, size))
    of_element = sparse.csgraph.connected_components(graph, directed=False)[1] if size else np.zeros(0, int)
    return of_element, [np.append(of_element, NONE)[tracer.of(term)].ravel() for term in terms]


@dataclass
class _Tracer:
    values: Mapping[Variable, Any]
    labels: dict[Variable, Array]
    links: list[Array] = field(default_factory=list)
    opaque: set[Variable] = field(default_factory=set)  # even their shapes may depend on the labels

    def of(self, variable: Variable) -> Array:
        return self.labels[variable] if variable in self.labels else np.full(np.shape(self.values[variable]), NONE)

    def visit(self, node: Apply) -> None:
        is_opaque = not self.opaque.isdisjoint(node.inputs)
        if type(node.op).__name__ in ("Shape", "Shape_i") and not is_opaque:
            return
        found = self._output(node)
        if found is None or is_opaque:
            self.opaque.update(node.outputs)
        if found is None:
            found = self._reduced(np.concatenate([self.labels[v].ravel() for v in node.inputs if v in self.labels]), 0)[
                0
            ]
        self.labels |= {output: np.broadcast_to(found, np.shape(self.values[output])) for output in node.outputs}

    def _output(self, node: Apply) -> Array | None:
        op, name, (first, *others) = node.op, type(node.op).__name__, node.inputs
        steered = [i for i, variable in enumerate(others, 1) if variable in self.labels]
        if isinstance(op, Elemwise) or name in COPYING:
            return reduce(self._joined, map(self.of, node.inputs))
        if isinstance(op, CAReduce) or name in ALONG_AXES:
            found = self._reduced(self.of(first), op.axis)
            return found.reshape(np.shape(self.values[node.outputs[0]])) if isinstance(op, CAReduce) else found
        if name == "Dot" and first.ndim == others[0].ndim == 2:
            return self._joined(self._reduced(self.of(first), 1), self._reduced(self.of(others[0]), 0))
        if name in ("MakeVector", "Join"):
            start = name == "Join" and first.ndim == 0  # older releases take the axis as an input
            parts = {i: self.of(v) for i, v in enumerate(node.inputs) if i >= start}
            return np.array(list(parts.values())) if name == "MakeVector" else self._run(node, parts)
        if name in MOVING and not steered:
            return self._run(node, {0: self.of(first)})
        if name.startswith("AdvancedSubtensor") and all(_is_index_array(node.inputs[i]) for i in steered):
            picked = [self._of_index(node, i) for i in steered]
            if first in self.labels:  # any element that the indices can reach
                picked.append(self._reduced(self.of(first).ravel(), 0))
            return reduce(self._joined, picked)
        return None

    def _joined(self, a: Array, b: Array) -> Array:
        a, b = np.broadcast_arrays(a, b)
        meet = (a != b) & (a != NONE) & (b != NONE)
        self.links.append(np.array([a[meet], b[meet]]))
        return np.maximum(a, b)

    def _reduced(self, labels: Array, axis: int | tuple[int, ...] | None) -> Array:
        found = labels.max(axis, keepdims=True, initial=NONE)
        self._joined(labels, found)
        return found

    def _of_index(self, node: Apply, position: int) -> Array:
        """The label of the index that picks each element of the output. Its place is read off one bit at a time."""
        source, labels = self.values[node.inputs[0]], self.of(node.inputs[position])
        distinct, places = np.arange(source.size).reshape(source.shape), np.arange(labels.size).reshape(labels.shape)
        base = self._run(node, {0: distinct, position: 0 * places})
        found = np.zeros(base.shape, int)
        for bit in range(labels.size.bit_length()):
            found += (self._run(node, {0: distinct, position: -((places >> bit) % 2)}) != base) << bit
        return labels.ravel()[found]

    def _run(self, node: Apply, replaced: Mapping[int, Array]) -> Array:
        """The node's op on whole numbers in place of some inputs."""
        inputs = [
            pt.tensor(dtype="int64", shape=v.type.shape) if i in replaced else v for i, v in enumerate(node.inputs)
        ]
        arrays = [np.array(replaced[i]) if i in replaced else self.values[v] for i, v in enumerate(node.inputs)]
        storage: list[list[Any]] = [[None]]
        node.op.perform(node.op.make_node(*inputs), arrays, storage)
        return np.asarray(storage[0][0])


def _is_index_array(variable: Variable) -> bool:
    return "int" in str(getattr(variable.type, "dtype", "")) and variable.ndim > 0
