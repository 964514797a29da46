"""The density of one variable given its parents, as a function of any values of it."""

from collections.abc import Callable, Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph import Variable, clone_replace, rewrite_graph
from pytensor.graph.rewriting.basic import in2out

from pymc_bridge.model.families import is_foreign
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot, descendants

CHUNK_ELEMENTS = 2**19

# From (node, case * element) values to their log densities. Each case is one value of the parents.
Elementwise = Callable[[Array], Array]


@compiler_lock()
def elementwise_density(
    rv: Variable, snapshot: Snapshot, parents: Mapping[Variable, Array], valid: Array
) -> Elementwise | None:
    """None unless the elements are independent, and the density can be evaluated on a grid.

    `parents` holds (case, ...) values. A free variable is taken on the unconstrained scale, where `valid` is a value.
    """
    try:
        log_density = _function(rv, snapshot, parents, valid.shape)
        n_cases = len(next(iter(parents.values()), [None]))
        return log_density if log_density and _is_elementwise(log_density, np.tile(valid.ravel(), n_cases)) else None
    except Exception:  # a density that a user wrote can fail in any way on a batch
        return None


def _function(
    rv: Variable, snapshot: Snapshot, parents: Mapping[Variable, Array], shape: tuple[int, ...]
) -> Elementwise | None:
    inputs = {parent: parent.type() for parent in parents}
    own = rv.owner.clone_with_new_inputs(snapshot.given_observations(rv.owner.inputs)).outputs[rv.index]
    own, value = clone_replace(own, inputs), pt.tensor(dtype="float64" if "float" in rv.dtype else "int64", shape=shape)
    transform = snapshot.model.rvs_to_transforms[rv]
    graph = pm.logp(own, value if transform is None else transform.backward(value, *own.owner.inputs), warn_rvs=False)
    graph += 0 if transform is None else transform.log_jac_det(value, *own.owner.inputs)
    # A black box may be slow, or hold a copy of the data that it reads in place of the value.
    if graph.ndim != len(shape) or any(v.owner and is_foreign(v.owner.op) for v in descendants([value], [graph])):
        return None
    function = snapshot.vectorised([_without_checks(graph)], {value: shape}, list(inputs.values()))
    cases = list(zip(*parents.values(), strict=True)) or [()]

    def log_density(x: Array) -> Array:
        x = x.reshape(len(x), len(cases), *shape)
        chunks = np.array_split(x, min(x.size // CHUNK_ELEMENTS + 1, len(x)))
        parts = [np.stack([function(chunk[:, i], *case)[0] for i, case in enumerate(cases)], 1) for chunk in chunks]
        values = np.concatenate(parts).reshape(x.shape).reshape(len(x), -1)
        return np.where(np.isnan(values), -np.inf, values)

    return log_density


def _without_checks(graph: Variable) -> Variable:
    """As PyMC does on compiling, so that an invalid parameter does not raise."""
    return rewrite_graph(graph, include=(), custom_rewrite=in2out(local_check_parameter_to_ninf_switch), clone=False)


def _is_elementwise(log_density: Elementwise, valid: Array) -> bool:
    """Whether moving some elements leaves the terms of the others alone. Any two differ in a bit of their index."""
    bits = (np.arange(len(valid)) >> np.arange(len(valid).bit_length())[:, None]) % 2 == 1
    moved = np.vstack([bits[:1] & False, bits, ~bits])
    values = log_density(valid + moved)
    return bool(np.isfinite(values[0]).all() and (moved | np.isclose(values, values[0], 1e-12, 1e-12)).all())
