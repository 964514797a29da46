"""The data and the variables that were fitted, whatever the model has since become."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_bridge as pb
from pymc_bridge._compat import get_group, new_trace
from tests import known
from tests.known import CORE, SHAPE, assert_right, beside_core, compute, core_trace

X = np.linspace(0, 1, 8)
Y = np.random.default_rng(0).normal(2 * X)
EXACT = stats.multivariate_normal(cov=np.eye(8) + np.outer(X, X)).logpdf(Y)


def fit(origin=0.0, rows=slice(None)):
    with pm.Model() as model:
        x = pm.Data("x", origin + X) - origin
        pm.Normal("y", pm.Normal("slope") * x, 1, observed=pm.Data("seen", Y), shape=x.shape)
    slope = np.random.default_rng(0).normal(X @ Y / (1 + X @ X), (1 + X @ X) ** -0.5, SHAPE)
    groups = {
        "posterior": get_group(known.trace_of(slope=slope), "posterior"),
        "constant_data": xr.Dataset({"x": ("row", origin + X)}).isel(row=rows),
        "observed_data": xr.Dataset({"y": ("row", Y)}).isel(row=rows),
    }
    return new_trace(groups), model


def test_small_change_beside_a_large_offset_is_undone():
    idata, model = fit(origin=1.7e9)
    pm.set_data({"x": 1.7e9 + X + 0.5}, model)
    assert abs(compute(idata, model).log_marginal_likelihood - EXACT) < 1e-4


def test_trace_sliced_along_the_observations_is_refused():
    with pytest.raises(pb.BridgeError, match="sliced along the observations"):
        compute(*fit(rows=slice(5)))


@pytest.mark.parametrize("later", [lambda m: pm.Normal("later", m["mu"], shape=3), lambda m: pm.Poisson("later", 3)])
def test_variable_added_after_sampling_is_left_out(later):
    with beside_core(lambda: None) as model:
        pm.Deterministic("twice", 2 * later(model))
    assert_right(compute(core_trace(), model), CORE)
    assert [rv.name for rv in model.free_RVs] == ["mu", "later"]


@pytest.mark.parametrize("used", [False, True])
def test_variable_without_elements(used):
    with pm.Model() as model:
        x = pm.HalfNormal("x", shape=0)
        pm.Normal("y", pm.Normal("mu") + (x.sum() if used else 0), 1, observed=0.7)
    assert_right(compute(core_trace(x=np.zeros((*SHAPE, 0))), model), CORE)


@pytest.mark.filterwarnings("ignore:Duplicate dimension names")
def test_repeated_dims():
    with beside_core(lambda: None) as model:
        model.add_coord("a", ["p", "q"])
        pm.Normal("x", dims=("a", "a"))
    x = ("chain", "draw", "a", "a"), np.random.default_rng(0).normal(size=(*SHAPE, 2, 2))
    assert_right(compute(known.with_posterior(core_trace(), lambda d: d.assign(x=x)), model), CORE)


def test_observations_that_broadcast_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu") * pm.Data("x", X), 1, observed=Y[:, None])
    with pytest.raises(pb.BridgeError, match=r"shape \(8, 1\).*broadcast to \(8, 8\)"):
        compute(core_trace(), model)
