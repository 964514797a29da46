import arviz as az
import numpy as np
import pytest
from scipy import stats

import pymc_bridge as pb
from tests import known
from tests.known import SHAPE, compute

NOISE = np.random.default_rng(0).normal(size=SHAPE)
SIDES = np.array([[-1], [1], [-1], [1]])


def textbook(standardised):
    """The textbook estimator has no remedy for poor draws, and so must report them."""
    return compute(known.trace_of(mu=0.35 + 0.5**0.5 * standardised), known.normal_mean().model, method="normal")


def test_chains_that_disagree_are_unreliable():
    with pytest.warns(pb.BridgeWarning, match="Chains disagree"):
        assert not textbook(0.5 * SIDES + 0.75**0.5 * NOISE).reliable


def test_draws_without_their_tails_are_unreliable():
    with pytest.warns(pb.BridgeWarning, match="Missed mass"):
        assert not textbook(stats.truncnorm.ppf(stats.norm.cdf(NOISE), -1.5, 1.5)).reliable


@pytest.mark.parametrize(
    ("standardised", "cause"), [(SIDES + NOISE / 2, "Unconverged chains"), (NOISE + 3, "Foreign draws")]
)
def test_draws_that_are_not_of_the_posterior_are_refused(standardised, cause):
    with pytest.raises(pb.BridgeError, match=cause):
        textbook(standardised)


@pytest.mark.filterwarnings("ignore:Poor draws")
@pytest.mark.parametrize("spread", [0.1, 0.5])
def test_r_hat_is_that_of_arviz(regression, spread):
    idata = known.with_posterior(
        regression.idata, lambda d: d.assign(variance=d.variance * np.exp(spread * d.chain / 3))
    )
    expected = az.summary(idata, kind="diagnostics", round_to=9).r_hat.max()
    assert compute(idata, regression.model).r_hat == pytest.approx(expected, abs=1e-8)
