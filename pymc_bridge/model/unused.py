"""Leaves out the free variables that integrate to one whatever the others are, and that the estimate cannot use."""

from math import prod

import xarray as xr
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from pymc_bridge._compat import Model
from pymc_bridge.model.families import IMPROPER, ingredients
from pymc_bridge.model.lock import compiler_lock


@compiler_lock()
def without_unused(model: Model, posterior: xr.Dataset | None) -> Model:
    """Those on which nothing depends and that were not sampled, such as predictions that were added afterwards."""

    def is_sampled(rv: Variable) -> bool:
        return posterior is not None and rv.name in posterior and prod(posterior[rv.name].shape[2:]) > 0

    kept = [rv for rv in model.free_RVs if is_sampled(rv) or ingredients(rv, model) & IMPROPER]
    used = set(ancestors([*kept, *model.observed_RVs, *model.potentials]))
    unused = {rv for rv in model.free_RVs if rv not in used}
    if not unused:
        return model
    # PyMC's own copy rebuilds every graph, and refuses a model with initial values.
    view = object.__new__(type(model))
    vars(view).update(vars(model), free_RVs=[rv for rv in model.free_RVs if rv in used])
    view.deterministics = [d for d in model.deterministics if unused.isdisjoint(ancestors([d]))]
    return view
