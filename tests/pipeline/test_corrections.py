"""Priors that PyMC does not normalise, or that cannot be."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import integrate, stats

import pymc_bridge as pb
from tests import known
from tests.known import CORE, SHAPE, assert_right, beside_core, compute, core_trace

PATH = np.eye(4, k=1, dtype=int) + np.eye(4, k=-1, dtype=int)
# Student (1908): the extra hours of sleep on the second drug over the first.
SLEEP = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])


def test_ordered_exchangeable_elements_get_the_exact_constant():
    model = beside_core(lambda: pm.Normal("x", shape=(2, 3), transform=transforms.ordered))
    result = compute(core_trace(x=np.sort(np.random.default_rng(0).normal(size=(*SHAPE, 2, 3)))), model)
    assert_right(result, CORE)
    assert result.correction == pytest.approx(2 * np.log(6))
    assert "ordering of 'x'" in pb.summary(result)


@pytest.mark.parametrize(
    "construct",
    [
        lambda: pm.Normal("x", [0, 0.5, 0.2], 1, transform=transforms.ordered, initval=[-1, 0, 1]),
        lambda: pm.StudentT("x", 5, mu=[0.5, -0.5], transform=transforms.log, initval=[1, 1]),
        lambda: pm.Gamma("x", 2, 1, transform=transforms.Interval(-1, 1), initval=1),
        lambda: pm.Uniform("x", 0, pm.Gamma("top", 4, 2), shape=2),
        lambda: pm.CustomDist("x", logp=lambda value: -(pt.abs(value) ** 3)),
    ],
    ids=["unlike ordered", "batched log", "chained interval", "dependent bound", "custom"],
)
def test_normalised(construct):
    model = beside_core(construct)
    assert_right(compute(known.sample(model), model), CORE)


def test_cut_with_a_random_parent_tilts_the_hyperprior():
    with pm.Model() as model:
        parent = pm.Normal("parent")
        pm.Normal("x", parent, 1, transform=transforms.log, initval=1.0)
        pm.Normal("y", parent, 1, observed=-0.5)
    kept = integrate.quad(lambda m: stats.norm.pdf(m) * stats.norm.cdf(m) * stats.norm.pdf(-0.5, m), -9, 9)[0]
    with pytest.warns(pb.BridgeWarning, match=r"Tilted hyperprior.*Truncated"):
        assert_right(compute(known.sample(model), model), np.log(kept / 0.5))


def test_potential_is_what_the_user_says():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("pull", -(mu**2) / 2)
        pm.Normal("y", mu, 1, observed=0.7)
    idata = known.trace_of(mu=np.random.default_rng(0).normal(0.7 / 3, 3**-0.5, SHAPE))
    as_prior = stats.norm.logpdf(0.7, 0, 1.5**0.5)
    assert_right(compute(idata, model, potentials={"pull": "prior"}), as_prior)
    assert_right(compute(idata, model, potentials={"pull": "likelihood"}), as_prior - np.log(2) / 2)
    with pytest.raises(pb.BridgeError, match="'pull' may be likelihood or prior"):
        compute(idata, model)


def test_only_data_term_needs_no_label():
    with pm.Model() as model:
        pm.Potential("data", pm.logp(pm.Normal.dist(pm.Normal("mu")), 0.7))
    assert_right(compute(core_trace(), model), CORE)


def test_improper_posterior_is_refused_even_if_declared():
    wander = np.random.default_rng(0).normal(size=SHAPE).cumsum(1)
    with pytest.raises(pb.BridgeError, match=r"posterior is improper.*'x'"):
        compute(core_trace(x=wander), beside_core(lambda: pm.Flat("x")), improper=["x"])


@pytest.fixture(scope="module")
def t_test():
    def fit(with_effect):
        with pm.Model() as model:
            sigma = pm.math.exp(pm.Flat("log_sigma"))
            effect = pm.Cauchy("effect", 0, 2**-0.5) if with_effect else 0
            pm.Normal("y", effect * sigma, sigma, observed=SLEEP)
        return known.sample(model), model

    return {"effect": fit(True), "null": fit(False)}


def test_shared_improper_prior_gives_the_t_test_bayes_factor(t_test):
    row = pb.compare(t_test, improper=["log_sigma"], reference="null", random_seed=1).loc["effect"]
    assert abs(row.log_bf - np.log(17.25888)) < 4 * row.log_bf_mcse < 0.01


def test_one_sided_t_test(t_test):
    positive = pb.restrict(*t_test["effect"], lambda p: p["effect"] > 0, improper=["log_sigma"], random_seed=1)
    results = {"positive": positive, "null": t_test["null"]}
    row = pb.compare(results, improper=["log_sigma"], reference="null", random_seed=1).loc["positive"]
    assert abs(row.log_bf - np.log(34.41694)) < 4 * row.log_bf_mcse < 0.03


def test_improper_priors_must_be_shared(t_test):
    with pytest.raises(pb.BridgeError, match=r"improper priors.*differ"):
        results = {"flat": t_test["null"], "proper": known.point_null(SLEEP)[:2]}
        pb.compare(results, improper=["log_sigma"], check_data=False)


def test_improper_custom_prior_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.CustomDist("mu", logp=lambda value: 0 * value), 1, observed=0.7)
    with pytest.raises(pb.BridgeError, match="'mu' cannot be normalised"):
        compute(known.trace_of(mu=np.random.default_rng(0).normal(0.7, 1, SHAPE)), model)


def test_prior_that_is_too_rough_to_integrate_is_unreliable():
    """The data confine x to one of the prior's many narrow peaks."""
    with pm.Model() as model:
        x = pm.Normal("x", np.linspace(0.1, 0.5, 12))
        pm.Potential("comb", 4 * (pt.cos(40 * x) > 0).sum())
        pm.Normal("y", x, 1e-3, observed=np.zeros(12))
    idata = known.trace_of(x=np.random.default_rng(0).normal(0, (1e6 + 1) ** -0.5, (*SHAPE, 12)))
    with pytest.warns(pb.BridgeWarning, match="Hard prior: the mass of 'comb'"):
        assert not compute(idata, model, potentials={"comb": "prior"}, method="warp3", max_evaluations=2000).reliable
