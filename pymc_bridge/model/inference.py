"""PyMC's own sampler and pointwise likelihood, run on a private copy of a model."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr

from pymc_bridge._compat import Trace, new_trace
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.rescale import private_copy
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.trace import in_model_order


@compiler_lock()
def sample_posterior(snapshot: Snapshot, rng: np.random.Generator) -> Trace:
    """On one core, since the workers of a pool cannot start processes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the estimate has checks of its own
        model = private_copy(snapshot)
        return pm.sample(
            model=model,
            chains=4,
            cores=1,
            var_names=[rv.name for rv in model.free_RVs],
            random_seed=int(rng.integers(2**31)),
            compute_convergence_checks=False,
            progressbar=False,
            quiet=True,
            compile_kwargs={"mode": "NUMBA"},
        )


@compiler_lock()
def pointwise_log_likelihood(snapshot: Snapshot, posterior: xr.Dataset) -> xr.Dataset:
    model = snapshot.model
    draws = xr.Dataset({rv.name: in_model_order(posterior[rv.name], model) for rv in model.free_RVs})
    trace = new_trace({"posterior": draws})
    return pm.compute_log_likelihood(trace, model=private_copy(snapshot), extend_inferencedata=False, progressbar=False)
