"""Rewrites a model that uses `pymc.dims` with PyMC's plain distributions."""

from collections.abc import Mapping, Sequence
from string import ascii_letters
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.util import UNSET
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Variable, clone_replace, graph_replace, rewrite_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorType
from pytensor.tensor.random.type import RandomType
from pytensor.xtensor.basic import xtensor_from_tensor

from pymc_bridge.errors import BridgeError
from pymc_bridge.model.families import DISTRIBUTION, family
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.transforms import default_transform

PLAIN_TRANSFORMS = {"log": transforms.log, "logodds": transforms.logodds, "circular": transforms.circular}


@compiler_lock()
def with_plain_tensors(snapshot: Snapshot) -> Snapshot:
    """The same variables, by name, and the same density on the constrained scale."""
    old = snapshot.model
    if not any(_has_dims(variable) for variable in ancestors([*old.basic_RVs, *old.potentials])):
        return snapshot
    plain: dict[Variable, Variable] = {}
    with pm.Model(model=None) as new:
        for dim, length in old.dim_lengths.items():
            size = int(snapshot.evaluate([length])[0])
            labels = old.coords.get(dim)
            new.add_coord(dim, labels if labels is not None and len(labels) == size else None, length=size)
        for rv in (v for v in old.named_vars.values() if v in set(old.basic_RVs)):
            plain[rv] = _registered(rv, snapshot, plain, new)
        for graphs, register in ((old.potentials, pm.Potential), (old.deterministics, pm.Deterministic)):
            for graph, lowered in zip(graphs, _lowered(graphs, snapshot, plain), strict=True):
                register(graph.name, lowered)
    return Snapshot(new)


def _has_dims(variable: Variable) -> bool:
    return hasattr(variable.type, "dims")


def _lowered(graphs: Sequence[Variable], snapshot: Snapshot, plain: Mapping[Variable, Variable]) -> list[Variable]:
    """Graphs of plain tensors, with their data fixed. `plain` has the tensors that replace other variables."""
    if not graphs:
        return []
    inputs = {old: new.type() for old, new in plain.items()}
    given = {old: _like(old, new) for old, new in inputs.items()}
    graphs = snapshot.freeze(clone_replace([g.values if _has_dims(g) else g for g in graphs], given))
    graphs = rewrite_graph(graphs, include=(), custom_rewrite=in2out(_without_view), clone=False)
    graphs = rewrite_graph(graphs, include=("lower_xtensor",), clone=False)
    used = set(ancestors(graphs))
    # A generator that is converted from one with dims would never advance.
    converted = (v for v in used if isinstance(v.type, RandomType) and v.owner and len(v.owner.inputs) == 1)
    replaced = {generator: pytensor.shared(np.random.default_rng(0)) for generator in converted}
    replaced |= {inputs[old]: new for old, new in plain.items() if inputs[old] in used}
    return graph_replace(graphs, replaced, strict=False)


@node_rewriter([ViewOp])
def _without_view(fgraph: Any, node: Apply) -> list[Variable]:
    """A named deterministic is a view, which is not lowered."""
    return node.inputs


def _like(old: Variable, tensor: Variable) -> Variable:
    return old.type.filter_variable(xtensor_from_tensor(tensor, old.type.dims) if _has_dims(old) else tensor)


def _registered(rv: Variable, snapshot: Snapshot, plain: Mapping[Variable, Variable], model: Any) -> Variable:
    """Adds the variable with its axes in the order of its distribution, and gives it back in its own order."""
    old = snapshot.model
    dims = rv.type.dims if _has_dims(rv) else old.named_vars_to_dims.get(rv.name)
    (own,), order = _lowered([rv], snapshot, plain), list(range(rv.ndim))
    while family(own) == "SpecifyShape" or (family(own) == "DimShuffle" and own.owner.op.is_transpose):
        order = [own.owner.op.shuffle[axis] for axis in order] if family(own) == "DimShuffle" else order
        own = own.owner.inputs[0]
    is_plain = isinstance(own.owner.op, DISTRIBUTION) and all(not _has_dims(v) for v in own.owner.inputs)
    if not is_plain:
        own, order = _by_its_density(rv, snapshot, plain), list(range(rv.ndim))
    back = [order.index(axis) for axis in range(rv.ndim)]
    options: dict[str, Any] = {"dims": dims and [dims[axis] for axis in back]}
    if rv in snapshot.observations:
        options["observed"] = snapshot.observations[rv].transpose(back)
    else:
        options["default_transform"] = _transform(rv, old.rvs_to_transforms[rv], own, is_plain)
    registered = model.register_rv(own, rv.name, **options)
    return registered if order == back == sorted(order) else registered.transpose(order)


def _by_its_density(rv: Variable, snapshot: Snapshot, plain: Mapping[Variable, Variable]) -> Variable:
    """For a distribution that exists only with dims, such as a censored or a custom one."""
    reached = set(ancestors(rv.owner.inputs, blockers=list(plain)))
    parents = [parent for parent in plain if parent in reached]

    def logp(value: Variable, *given: Variable) -> Variable:
        inputs = {parent: TensorType(parent.dtype, parent.type.shape)() for parent in [*parents, rv]}
        own = clone_replace(rv, {parent: _like(parent, inputs[parent]) for parent in parents})
        graph = pm.logp(own, _like(rv, inputs[rv]), warn_rvs=False)
        graph = graph.transpose(*(dim for dim in rv.type.dims if dim in graph.type.dims))
        tensors = [x[(0,) * (x.ndim - old.ndim)] for x, old in zip([*given, value], inputs, strict=True)]
        return _lowered([graph], snapshot, dict(zip(inputs.values(), tensors, strict=True)))[0]

    axes = iter(ascii_letters)
    signature = ",".join(f"({','.join(next(axes) for _ in range(parent.ndim))})" for parent in parents) + "->()"
    shape = snapshot.observations[rv].shape if rv in snapshot.observations else snapshot.shape_of(rv.values)
    return pm.CustomDist.dist(*map(plain.get, parents), logp=logp, signature=signature, shape=shape, dtype=rv.dtype)


def _transform(rv: Variable, transform: Any, own: Variable, is_plain: bool) -> Any:
    if transform is None or not _has_dims(rv):
        return transform
    if is_plain and getattr(default_transform(own), "name", None) == transform.name != "interval":
        return UNSET
    if transform.name == "interval":
        bounds = [pt.as_tensor(bound.data) for bound in (transform.lower, transform.upper)]
        if is_plain and family(own) in ("Uniform", "TruncatedNormal", "Triangular", "Pareto"):
            return UNSET
        if not any(bound.ndim for bound in bounds):
            return transforms.Interval(*(float(bound.data) for bound in bounds))
    if transform.name not in PLAIN_TRANSFORMS:
        raise BridgeError(f"The transform of {rv.name!r} is not supported. Write that variable without pymc.dims.")
    return PLAIN_TRANSFORMS[transform.name]
