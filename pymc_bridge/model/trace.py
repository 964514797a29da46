"""Reads draws from a trace as users have it: thinned, sliced, reordered or reloaded."""

import re
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph import Variable

from pymc_bridge._compat import Model, Trace, get_group
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.discrete.supports import is_discrete
from pymc_bridge.model.layout import Layout, flatten, quoted, unconstrain
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot

SAMPLE_DIMS = ("chain", "draw")
MIN_DRAWS, MIN_DRAWS_PER_CHAIN = 40, 10
MAX_ELEMENTS, MAX_THINNING, MIN_THINNED = 2**23, 10, 400
# Statistics of step methods that store no log density. Beside one, NUTS saw only part of a step.
OTHER_STEP_STATISTICS = {"accept", "accepted", "scaling", "nstep_in", "nstep_out"}


@dataclass(frozen=True)
class Sample:
    x: Array  # (chain, draw, parameter), unconstrained
    layout: Layout
    constrained: dict[Variable, Array]  # each (chain * draw, ...)
    chains: Array
    stored_log_density: Array | None

    @classmethod
    def of_nothing(cls) -> "Sample":
        return cls(np.zeros((0, 0, 0)), Layout({}), {}, np.zeros(0, int), None)

    @property
    def rows(self) -> Array:
        return self.x.reshape(self.x.shape[0] * self.x.shape[1], self.layout.size)

    @cached_property
    def continuous(self) -> "Sample":
        kept = [rv for rv in self.layout.shapes if not is_discrete(rv)]
        return self if len(kept) == len(self.layout.shapes) else self.of(self.layout.of(kept))

    @property
    def chain_of_rows(self) -> Array:
        return np.repeat(np.arange(len(self.x)), self.x.shape[1])

    def spread(self, n: int) -> Array:
        """The rows of `n` draws from all over the trace."""
        return np.linspace(0, max(len(self.rows) - 1, 0), n).astype(int)

    def of(self, layout: Layout) -> "Sample":
        """The draws of some of the variables."""
        return Sample(
            self.x[..., self.layout.columns(list(layout.shapes))], layout, self.constrained, self.chains, None
        )


def read_posterior(trace: Trace) -> xr.Dataset:
    posterior = get_group(trace, "posterior")
    if posterior is None:
        raise BridgeError("The trace has no posterior group. Pass the result of pm.sample().")
    if "draw" in posterior.dims and "chain" not in posterior.dims:
        posterior = posterior.expand_dims("chain")
    if not set(SAMPLE_DIMS) <= set(posterior.dims):
        raise BridgeError(
            "The posterior has no 'chain' and 'draw' dimensions, which the error estimate needs. "
            "Pass the trace as it was before it was stacked or averaged."
        )
    for dim in SAMPLE_DIMS:  # the order of sampling carries the autocorrelation
        index = posterior.get_index(dim)
        if index.is_unique and not index.is_monotonic_increasing:
            posterior = posterior.sortby(dim)
    n_chains, n_draws = (posterior.sizes[dim] for dim in SAMPLE_DIMS)
    if n_chains * n_draws < MIN_DRAWS or n_draws < MIN_DRAWS_PER_CHAIN:
        raise BridgeError(
            f"Too few draws: {n_chains} chain(s) of {n_draws}. At least {MIN_DRAWS} in all and "
            f"{MIN_DRAWS_PER_CHAIN} a chain are needed; the default of 4 x 1,000 is plenty."
        )
    return posterior


def affordable_draws(posterior: xr.Dataset, snapshot: Snapshot) -> xr.Dataset:
    """A large posterior is thinned, since the estimator holds a few copies of its draws."""
    n_draws = posterior.sizes["draw"]
    step = posterior.sizes["chain"] * n_draws * sum(map(prod, snapshot.shapes.values())) // MAX_ELEMENTS + 1
    step = min(step, MAX_THINNING, posterior.sizes["chain"] * n_draws // MIN_THINNED, n_draws // MIN_DRAWS_PER_CHAIN)
    return posterior.isel(draw=slice(None, None, step)) if step > 1 else posterior


@compiler_lock()
def read_sample(trace: Trace, posterior: xr.Dataset, snapshot: Snapshot) -> Sample:
    model = snapshot.model
    missing = [rv for rv in model.free_RVs if rv.name not in posterior]
    if missing:
        raise BridgeError(
            f"The posterior lacks {quoted(missing)}. Pass the model that this trace was sampled "
            "from, and sample without `var_names`."
        )
    constrained = {rv: _read_variable(posterior, rv, snapshot) for rv in model.free_RVs}
    values = unconstrain(snapshot, constrained)
    for source in (_alongside(trace, "unconstrained_posterior", posterior), posterior):
        for rv in model.free_RVs:
            name = model.rvs_to_values[rv].name
            if source is not None and name != rv.name and name in source:
                stored = _rows(source[name], model)
                values[rv] = stored if _are_same_draws(stored, values[rv]) else values[rv]
    flat, layout = flatten(values)
    x = flat.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)
    chains = posterior.get_index("chain").to_numpy()
    sample = Sample(x, layout, constrained, chains, stored_log_density(trace, posterior))
    _check_usable(sample.continuous.x, sample.continuous.layout)
    return sample


def _are_same_draws(stored: Array, ours: Array) -> bool:
    """Stored transformed draws keep the digits that rounding took from those near a bound."""
    return stored.shape == ours.shape and bool(np.all(np.isclose(stored, ours, 1e-2, 1e-2) | ~(np.abs(ours) < 10)))


def in_model_order(array: xr.DataArray, model: Model) -> xr.DataArray:
    """Undo any transposing, and any sorting along a dimension."""
    own = [str(dim) for dim in array.dims if dim not in SAMPLE_DIMS]
    if len(set(own)) < len(own):  # xarray can neither transpose nor sort a repeated dimension
        return array
    declared = model.named_vars_to_dims.get(array.name) or ()

    def position(dim: str) -> int:
        numbered = re.search(r"_dim_(\d+)$", dim)
        return declared.index(dim) if dim in declared else int(numbered[1]) if numbered else own.index(dim)

    array = array.transpose(*(dim for dim in SAMPLE_DIMS if dim in array.dims), *sorted(own, key=position))
    for dim in own:
        index, labels = array.get_index(dim), model.coords.get(dim)
        wanted = range(len(index)) if labels is None else list(labels)
        if index.is_unique and len(wanted) == len(index) and index.nlevels == 1:
            order = index.get_indexer(wanted)
            if (order >= 0).all() and (np.diff(order) != 1).any():
                array = array.isel({dim: order})
    return array


def _rows(array: xr.DataArray, model: Model) -> Array:
    if not set(SAMPLE_DIMS) <= set(array.dims):
        raise BridgeError(f"{array.name!r} has no draws in the posterior. Pass the trace as it was sampled.")
    values = in_model_order(array, model).to_numpy()
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def _read_variable(posterior: xr.Dataset, rv: Variable, snapshot: Snapshot) -> Array:
    values = _rows(posterior[rv.name], snapshot.model)
    if values.shape[1:] != snapshot.shapes[rv]:
        raise BridgeError(
            f"{rv.name!r} has shape {values.shape[1:]} in the trace and {snapshot.shapes[rv]} in "
            "the model. Pass the model that this trace was sampled from, and the whole variable."
        )
    if np.isnan(values).any():
        raise BridgeError(
            f"Some draws of {rv.name!r} are NaN, as when chains of unequal length are joined. "
            "Drop those draws or sample again."
        )
    return values


def _check_usable(x: Array, layout: Layout) -> None:
    infinite = np.flatnonzero(~np.isfinite(x).all((0, 1)))
    if infinite.size:
        raise BridgeError(
            f"Some draws of {layout.names(infinite)} lie on or beyond a bound of the prior. If the "
            "trace is of this model they were rounded there: sample with "
            "idata_kwargs={'include_transformed': True}, or use a prior with less mass at the bound."
        )
    if (still := np.flatnonzero((x.max(1) == x.min(1)).all(0))).size:
        raise BridgeError(
            f"No chain moved in {layout.names(still)}, so the trace is no sample of the posterior. Sample again."
        )


def _alongside(trace: Trace, name: str, posterior: xr.Dataset) -> xr.Dataset | None:
    """Another group at the posterior's chains and draws, or None if they cannot be matched."""
    group = get_group(trace, name)
    if group is not None and "chain" not in group.dims:
        group = group.expand_dims("chain")
    for dim in SAMPLE_DIMS:
        if group is None or dim not in group.dims:
            return None
        index, wanted = group.get_index(dim), posterior.get_index(dim)
        if not index.equals(wanted):
            may_be_renumbered = wanted.equals(pd.RangeIndex(len(wanted))) and len(wanted) != len(index)
            matched = index.is_unique and wanted.is_unique and wanted.isin(index).all() and not may_be_renumbered
            group = group.isel({dim: index.get_indexer(wanted)}) if matched else None
    return group


def stored_log_density(trace: Trace, posterior: xr.Dataset) -> Array | None:
    statistics = _alongside(trace, "sample_stats", posterior)
    if statistics is None or OTHER_STEP_STATISTICS & set(statistics):
        return None
    stored = statistics.get("lp", statistics.get("logp"))
    if stored is None or stored.ndim != 2:
        return None
    return stored.transpose(*SAMPLE_DIMS).to_numpy().ravel()
