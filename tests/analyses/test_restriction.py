import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_bridge as pb
from tests import known
from tests.known import assert_right

Y = np.random.default_rng(0).normal(0.6, 1, 20)


@pytest.mark.parametrize("threshold", [0.4, -0.4])
def test_restriction_even_against_the_data(threshold):
    idata, model, whole = known.normal_mean(Y)
    log_ratio = stats.norm.logcdf(threshold, Y.sum() / 21, 21**-0.5) - stats.norm.logcdf(threshold)
    assert_right(pb.restrict(idata, model, lambda p: p["mu"] < threshold, random_seed=1), whole + log_ratio)


def test_order_restriction():
    y = np.array([0.0, 1.0])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=2), 1, observed=y)
    idata = known.trace_of(mu=np.random.default_rng(0).normal(y / 2, 0.5**0.5, (*known.SHAPE, 2)))
    result = pb.restrict(idata, model, lambda p: p["mu"][0] < p["mu"][1], random_seed=1)
    assert_right(result, stats.norm.logpdf(y, 0, 2**0.5).sum() + stats.norm.logcdf(0.5) + np.log(2))


@pytest.mark.parametrize(
    ("holds", "cause"),
    [
        ("mu > 0", "must be a function"),
        (lambda p: p["nu"] > 0, "'nu' is not among"),
        (lambda p: p["mu"], "True or False"),
        (lambda p: 0 < p["mu"] < 1, r"with & and \|"),
        (lambda p: p["mu"] == 0, "holds at no draw"),
    ],
)
def test_bad_restriction(holds, cause):
    with pytest.raises(pb.BridgeError, match=cause):
        pb.restrict(*known.normal_mean()[:2], holds)


def test_restriction_ten_standard_deviations_out():
    idata, model, whole = known.normal_mean(Y + 2)
    posterior = stats.norm((Y + 2).sum() / 21, 21**-0.5)
    log_ratio = np.log(np.diff(posterior.cdf([-0.1, 0.1])) / np.diff(stats.norm.cdf([-0.1, 0.1])))[0]
    assert_right(pb.restrict(idata, model, lambda p: np.abs(p["mu"]) < 0.1, random_seed=1), whole + log_ratio, 1e-3)
