"""Priors that the audit cannot prove to be normalised."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from pytensor.tensor.random.basic import LaplaceRV
from scipy import special, stats

import pymc_bridge as pb
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.validity import unproved_conditions
from tests import known
from tests.known import CORE, SHAPE, assert_right, beside_core, compute, core_trace, trace_of


def on_grid(grid, log_joint):
    """The log integral, and draws."""
    draws = np.random.default_rng(0).choice(grid, SHAPE, p=special.softmax(log_joint))
    return special.logsumexp(log_joint) + np.log(grid[1] - grid[0]), draws


@pytest.mark.parametrize("mean", [0.5, 2.8])
@pytest.mark.parametrize("link", [lambda s: s, lambda s: s**0.5], ids=["checked", "undefined"])
def test_invalid_parameter_of_a_likelihood_cuts_the_prior(mean, link):
    y, grid = np.array([3.0, -2, 1, 2.5, -4]), np.linspace(1e-3, 12, 200_001)
    with pm.Model() as model:
        pm.Normal("y", 0, link(pm.Normal("s", mean, 1)), observed=y)
    value, draws = on_grid(grid, stats.norm.logpdf(grid, mean) + stats.norm.logpdf(y[:, None], 0, link(grid)).sum(0))
    with pytest.warns(pb.BridgeWarning, match="parameters of 'y' are invalid for part of the prior of 's'"):
        assert_right(compute(trace_of(s=draws), model), value - stats.norm.logcdf(mean), 1e-3)


def test_check_that_is_written_by_hand_cuts_the_prior():
    grid = np.linspace(1e-4, 12, 200_001)
    with pm.Model() as model:
        logp = lambda y, rate: pt.switch(rate <= 0, -np.inf, pt.log(pt.abs(rate)) - rate * y)  # noqa: E731
        pm.CustomDist("y", pm.Normal("rate", 1, 1), logp=logp, observed=[0.4, 0.2])
    value, draws = on_grid(grid, stats.norm.logpdf(grid, 1) + 2 * np.log(grid) - 0.6 * grid)
    with pytest.warns(pb.BridgeWarning, match="Tilted"):
        assert_right(compute(trace_of(rate=draws), model), value - stats.norm.logcdf(1))


def test_correlations_that_give_no_covariance_cut_the_prior():
    """Three free correlations give a covariance with probability pi^2 / 16."""

    def construct():
        r = pm.Uniform("r", -1, 1, shape=3)
        pm.MvNormal("x", np.zeros(3), pt.stack([1, r[0], r[1], r[0], 1, r[2], r[1], r[2], 1]).reshape((3, 3)))

    rng = np.random.default_rng(0)
    r = rng.uniform(-1, 1, (5000, 3))
    r = r[1 + 2 * r.prod(1) > (r**2).sum(1)][:2000]
    roots = np.linalg.cholesky(np.c_[np.ones(2000), r][:, [0, 1, 2, 1, 0, 3, 2, 3, 0]].reshape(-1, 3, 3))
    x = roots @ rng.normal(size=(2000, 3, 1))
    with pytest.warns(pb.BridgeWarning, match="Tilted"):
        result = compute(core_trace(r=r.reshape(*SHAPE, 3), x=x.reshape(*SHAPE, 3)), beside_core(construct))
    assert_right(result, CORE)
    assert result.correction == pytest.approx(-np.log(np.pi**2 / 16), abs=4 * float(result.mcse))


def test_overflow_is_no_cut():
    grid = np.linspace(-12, 12, 100_001)
    with pm.Model() as model:
        odds = pt.exp(pm.Normal("a", 0, 1000))
        pm.Binomial("y", 20, odds / (1 + odds), observed=8)
    value, draws = on_grid(grid, stats.norm.logpdf(grid, 0, 1000) + stats.binom.logpmf(8, 20, special.expit(grid)))
    assert_right(compute(trace_of(a=draws), model), value)


def test_usual_models_are_proved():
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mu"), pm.HalfCauchy("tau", 1), shape=3)
        mean, size = pm.Beta("mean", 2, 2), pm.Uniform("size", 1, 50)
        pm.Binomial("hits", 5, pm.Beta("p", mean * size, (1 - mean) * size), observed=2)
        pm.StudentT(
            "t", pm.Gamma("nu", 2, 0.1) + 1, mu=effect, sigma=pm.InverseGamma("v", 2, 1) ** 0.5, observed=[1, 2, 3]
        )
        pm.Poisson("n", size * pt.exp(effect[[0, 1, 1]]), observed=[1, 2, 3])
        pm.Bernoulli("b", logit_p=effect, observed=[1, 0, 1])
    assert [condition.factor.name for condition in unproved_conditions(Snapshot(model), model.basic_RVs)] == []


class OwnRV(LaplaceRV):
    name = "own"


class Own(pm.Continuous):
    rv_op = OwnRV()

    @classmethod
    def dist(cls, mu, b, **options):
        return super().dist([mu, b], **options)

    def logp(value, mu, b):
        return -pt.abs(value - mu) / b


def test_own_class_gets_its_constant():
    draws = np.random.default_rng(0).laplace(1, 3, (*SHAPE, 2))
    result = compute(core_trace(x=draws), beside_core(lambda: Own("x", 1, 3, shape=2)))
    assert_right(result, CORE)
    assert result.correction == pytest.approx(-2 * np.log(6), abs=1e-5)


def test_point_mass_that_a_graph_makes_is_refused():
    def floored(scale, size):
        return pt.clip(pm.Normal.dist(0, scale, size=size), -1, np.inf)

    draws = stats.truncnorm(-1, 9).rvs(SHAPE, random_state=0)
    with pytest.raises(pb.BridgeError, match="'x' has a point mass"):
        compute(core_trace(x=draws), beside_core(lambda: pm.CustomDist("x", 1.0, dist=floored)))


def test_cut_with_an_observed_parent():
    model = beside_core(lambda: pm.Normal("x", pm.Normal("seen", observed=-0.5), 1, transform=transforms.log))
    draws = stats.truncnorm(0.5, 9, -0.5).rvs(SHAPE, random_state=0)
    assert_right(compute(core_trace(x=draws), model), CORE + stats.norm.logpdf(-0.5))


def test_integer_overflow_is_undone_and_reported():
    with pm.Model() as model:
        width = pt.constant(17, dtype="int8")  # the variance of 306 wraps to 50
        pm.Normal("y", pm.CustomDist("mu", logp=lambda x: -(x**2) / (width * width + width) / 2), 5, observed=20.0)
    with pytest.warns(pb.BridgeWarning, match="small integers overflow in PyMC's density of 'mu'"):
        assert_right(compute(known.sample(model), model), stats.norm.logpdf(20, 0, np.sqrt(306 + 25)))


def test_single_precision_is_in_the_error():
    y = np.random.default_rng(0).normal(size=30_000).astype("f4")
    with pytensor.config.change_flags(floatX="float32"):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu"), 1, observed=y)
        y, n = y.astype(float), len(y)
        draws = np.random.default_rng(0).normal(y.sum() / (n + 1), (n + 1) ** -0.5, SHAPE).astype("f4")
        result = compute(trace_of(mu=draws), model)
    assert_right(result, stats.norm.logpdf(y).sum() + y.sum() ** 2 / (2 * n + 2) - np.log(n + 1) / 2)
