"""Leaves out the free variables that integrate to one whatever the others are, and that the estimate cannot use."""

from math import prod

import xarray as xr
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from pymc_bridge._compat import Model
from pymc_bridge.model.discrete.supports import is_discrete
from pymc_bridge.model.families import IMPROPER, ingredients
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.proofs import is_proved
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.validity import unproved_conditions


@compiler_lock()
def without_unused(model: Model, posterior: xr.Dataset | None) -> Model:
    """Those on which nothing depends, if they are discrete or were not sampled, such as later predictions."""

    def is_sampled(rv: Variable) -> bool:
        return posterior is not None and rv.name in posterior and prod(posterior[rv.name].shape[2:]) > 0

    def integrates_to_one(rv: Variable) -> bool:
        if not is_sampled(rv):
            return not ingredients(rv, model) & IMPROPER
        return rv in leaves and rv not in doubtful

    leaves, doubtful = [rv for rv in model.free_RVs if is_discrete(rv) and is_proved(rv, model)], []
    if leaves:  # an invalid parameter would have cut the prior of the others
        doubtful = [condition.factor for condition in unproved_conditions(Snapshot(model), leaves)]
    kept = [rv for rv in model.free_RVs if not integrates_to_one(rv)]
    used = set(ancestors([*kept, *model.observed_RVs, *model.potentials]))
    unused = {rv for rv in model.free_RVs if rv not in used}
    if not unused:
        return model
    # PyMC's own copy rebuilds every graph, and refuses a model with initial values.
    view = object.__new__(type(model))
    vars(view).update(vars(model), free_RVs=[rv for rv in model.free_RVs if rv in used])
    view.deterministics = [d for d in model.deterministics if unused.isdisjoint(ancestors([d]))]
    return view
