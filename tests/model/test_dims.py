import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
import xarray as xr
from scipy import stats

import pymc_bridge as pb
from tests import known
from tests.known import assert_right, compute

COORDS = {"group": ["a", "b", "c"], "time": [0, 1]}
Y = xr.DataArray(np.random.default_rng(0).normal(size=(2, 3)), dims=["time", "group"])


def test_labelled_model_with_priors_of_every_shape():
    with pm.Model(coords=COORDS) as model:
        effect = pmd.Deterministic("effect", pmd.Normal("raw", dims="group") * pmd.Data("width", 2.0))
        pmd.Normal("y", effect, 1, observed=pmd.Data("seen", Y), dims=("group", "time"))
        pmd.Dirichlet(
            "shares", pmd.as_xtensor(np.array([2.0, 3, 4]), dims=["group"]), core_dims="group", dims=("group", "time")
        )
        pmd.ZeroSumNormal("contrast", pmd.HalfNormal("spread"), core_dims="group")
        pmd.Beta("rate", 2, 3, dims="time")
        pmd.Uniform("level", -1, 2)
        pm.Gamma("plain", 3, 1)
    exact = stats.multivariate_normal(cov=4 + np.eye(2)).logpdf(Y.T).sum()
    idata = known.sample(model)
    assert_right(compute(idata, model), exact)
    means, sd = 4 / 9 * Y.sum("time").to_numpy(), (4 / 9) ** 0.5
    positive = pb.restrict(idata, model, lambda p: p["effect"][0] > 0, random_seed=1)
    assert_right(positive, exact + np.log(2 * stats.norm.cdf(means[0] / sd)))


@pytest.mark.skipif(not hasattr(pmd, "Censored"), reason="this PyMC has no censoring with dims")
def test_distribution_that_exists_only_with_dims():
    y = np.minimum(Y, 0.3)
    with pm.Model(coords=COORDS) as labelled:
        pmd.Censored("y", pmd.Normal.dist(pmd.Normal("mu", dims="group"), 1), upper=0.3, observed=y)
    with pm.Model(coords=COORDS) as plain:
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu", dims="group"), 1), None, 0.3, observed=y.to_numpy())
    idata = known.sample(plain)
    row = pb.compare({"labelled": (idata.copy(), labelled), "plain": (idata, plain)}, random_seed=1).iloc[1]
    assert abs(row.log_bf) < 4 * row.log_bf_mcse < 0.01
