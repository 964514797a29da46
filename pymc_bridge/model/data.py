"""Finds the data that a trace was fitted to, which the model may no longer hold."""

import numpy as np
import xarray as xr
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from pymc_bridge._compat import Model, Trace, get_group
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot
from pymc_bridge.model.trace import in_model_order, stored_log_density


@compiler_lock()
def as_fitted(trace: Trace, model: Model, posterior: xr.Dataset | None = None) -> Snapshot:
    """The model with the trace's own copy of any data that `set_data` has since replaced."""
    constant, observed = (get_group(trace, name) or xr.Dataset() for name in ("constant_data", "observed_data"))
    recorded: dict[Variable, xr.DataArray] = {}
    for rv in model.observed_RVs:
        container = _container(model.rvs_to_values[rv])
        if container is not None and rv.name in observed:
            recorded[container] = observed[rv.name]
    for data in model.data_vars:
        if isinstance(data, SharedVariable) and data.name in constant:
            recorded[data] = constant[data.name]
    overrides = {}
    for container, array in recorded.items():
        values = in_model_order(array, model).to_numpy()
        if not _same(values, container.get_value()):
            overrides[container] = _restored(values, container)
    changed = [recorded[container] for container in overrides]
    if changed and all(_is_part_of(recorded[c], c.get_value()) for c in overrides):
        _refuse_unconfirmed_rows(changed, trace, posterior)
    for dim, length in model.dim_lengths.items():
        sizes = (group.sizes for group in (constant, observed, get_group(trace, "posterior") or constant))
        size = next((found[dim] for found in sizes if dim in found), None)
        if overrides and isinstance(length, SharedVariable) and size not in (None, length.get_value()):
            overrides[length] = np.asarray(size, length.dtype)
    snapshot = Snapshot(model, overrides)
    _check_observed(snapshot, observed)
    return snapshot


def _container(value: Variable) -> Variable | None:
    """The data container that an observed value is, or is a cast of."""
    while value.owner is not None and len(value.owner.inputs) == 1 and "cast" in str(value.owner.op).lower():
        value = value.owner.inputs[0]
    return value if isinstance(value, SharedVariable) else None


def _restored(values: Array, container: Variable) -> Array:
    if container.ndim == 0 and values.size == 1:  # a scalar may be stored with one axis
        values = values.reshape(())
    if values.ndim != container.ndim:
        raise BridgeError(
            f"The data {container.name!r} have {values.ndim} dimension(s) in the trace and "
            f"{container.ndim} in the model. Pass the whole trace, and the model it was sampled from."
        )
    return values.astype(container.dtype)


def _same(recorded: Array, present: Array) -> bool:
    """Some samplers and files keep data in single precision."""
    recorded, present = np.atleast_1d(recorded, present)
    if recorded.shape != present.shape:
        return False
    roundings = [(recorded, present), (recorded, present.astype("f4")), (recorded.astype(present.dtype), present)]
    return any(np.allclose(a, b, 4e-16, 0, equal_nan=True) for a, b in roundings[: 1 + 2 * (present.dtype.kind == "f")])


def _is_part_of(recorded: xr.DataArray, present: Array) -> bool:
    """Whether the trace holds fewer values than the model, and only ones that the model has."""
    return recorded.size < present.size and bool(np.isin(recorded.astype("f4"), present.astype("f4")).all())


def _refuse_unconfirmed_rows(changed: list[xr.DataArray], trace: Trace, posterior: xr.Dataset | None) -> None:
    """Only the sampler's log density tells a sliced trace from a model that has gained rows."""
    if posterior is None or stored_log_density(trace, posterior) is None:
        raise BridgeError(
            f"The trace holds only some of the model's rows of {changed[0].name!r}. If it was sliced along the "
            "observations, pass the whole trace. If set_data added rows, put back those that were fitted."
        )


def _check_observed(snapshot: Snapshot, observed: xr.Dataset) -> None:
    for rv, values in snapshot.observations.items():
        if rv.name in observed and not _same(in_model_order(observed[rv.name], snapshot.model).to_numpy(), values):
            raise BridgeError(
                f"The trace was fitted to other observations of {rv.name!r} than the model holds. "
                "Pass the model that it was sampled from, or sample this one."
            )


def restored_names(snapshot: Snapshot) -> list[Variable]:
    """The overridden data containers that the log density reads."""
    model = snapshot.model
    read = set(ancestors([*model.basic_RVs, *model.potentials, *model.rvs_to_values.values()]))
    return [data for data in model.data_vars if data in snapshot.overrides and data in read]
