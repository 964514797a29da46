"""Finds the PyMC model, and the draws as they were sampled, in what a user passed."""

from typing import Any

import pymc as pm
import xarray as xr

from pymc_bridge._compat import MODEL_TYPE, TRACE_TYPES, Model, Trace
from pymc_bridge.errors import BridgeError
from pymc_bridge.model import bambi
from pymc_bridge.model.trace import read_posterior


def resolve_model(trace: Trace, model: Any) -> Model:
    if isinstance(trace, MODEL_TYPE) or bambi.is_bambi(trace):
        raise BridgeError("The arguments are swapped: pass the trace first and the model second.")
    if trace is not None and not isinstance(trace, TRACE_TYPES):
        raise BridgeError(f"The trace is a {type(trace).__name__}. Pass what pm.sample() returns by default.")
    if bambi.is_bambi(model):
        return bambi.pymc_model(model)
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not isinstance(model, MODEL_TYPE):
        raise BridgeError("No model was given. Pass a PyMC or Bambi model, or call this inside `with model:`.")
    return getattr(model, "root", model)


def sampled_posterior(trace: Trace, model: Any) -> xr.Dataset:
    posterior = read_posterior(trace)
    if bambi.is_bambi(model):
        return bambi.as_sampled(posterior, model)
    if posterior.attrs.get("modeling_interface") == "bambi":
        raise BridgeError("Bambi changed these draws after sampling. Pass the Bambi model, not its PyMC model.")
    return posterior
