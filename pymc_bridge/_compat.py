"""The only module that tells PyMC 5 with InferenceData from PyMC 6 with DataTree."""

from collections.abc import Mapping
from typing import Any

import arviz as az
import pymc as pm
import xarray as xr
from pytensor.graph import Variable, rewrite_graph

_GENERATION_5 = pm.__version__.startswith("5.")

Trace = Any
Model = Any  # on PyMC 6 a frozen model is not a `pm.Model`

TRACE_TYPES = (az.InferenceData, xr.DataTree) if _GENERATION_5 else (xr.DataTree,)
MODEL_TYPE = getattr(pm.model.core, "BaseModel", pm.Model)  # new in PyMC 6.3


def get_group(trace: Trace, name: str) -> xr.Dataset | None:
    if trace is None or name not in trace:
        return None
    group = trace[name]
    return group.to_dataset() if isinstance(group, xr.DataTree) else group


def set_group(trace: Trace, name: str, dataset: xr.Dataset) -> None:
    if isinstance(trace, xr.DataTree):
        trace[name] = xr.DataTree(dataset)
        return
    # `add_groups` would warn that the name is not in the InferenceData scheme.
    trace.extend(new_trace({name: dataset}), join="right")


def new_trace(groups: Mapping[str, xr.Dataset]) -> Trace:
    return az.InferenceData(**groups) if _GENERATION_5 else xr.DataTree.from_dict(groups)


def pointwise_loo(trace: Trace) -> tuple[Any, Any]:
    """The PSIS-LOO expected log predictive density of each observation, and its Pareto k."""
    result = az.loo(trace, pointwise=True)
    return (result.loo_i if _GENERATION_5 else result.elpd_i).to_numpy(), result.pareto_k.to_numpy()


def rewrite_pregrad(graphs: list[Variable]) -> list[Variable]:
    """PyMC's, less a rewrite that in some releases of PyTensor replaces a zero over a vector for ever."""
    inner_graphs = getattr(pm.pytensorf, "pregrad_inner_graphs", None)  # new in PyMC 6
    options = {"include": ("canonicalize", "stabilize"), "exclude": ("local_zero_div", "local_view_op")}
    return rewrite_graph(graphs, custom_rewrite=inner_graphs, **options)
