from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import pymc_bridge as pb
from pymc_bridge.analyses.parsing import parse
from pymc_bridge.pipeline.problem import prepare
from tests import known
from tests.known import SHAPE, trace_of

Y = np.array([-0.3, 0.1, 2.1])
# Each mean is seen once, with a standard deviation of 0.2.
MEAN, SD = Y / 1.04, 26**-0.5


def means():
    with pm.Model(coords={"arm": ["low dose", "b", "c"]}) as model:
        mu = pm.Normal("mu", dims="arm")
        pm.Deterministic("ratio", pm.math.exp(mu[1]) / pm.math.exp(mu[0]))
        pm.Normal("y", mu, 0.2, observed=Y)
    return trace_of(mu=np.random.default_rng(0).normal(MEAN, SD, (*SHAPE, 3))), model


def assert_rows(table, exact, column="log_bf", largest_mcse=0.01):
    for text, value in exact.items():
        assert abs(table[column][text] - value) < 4 * table[f"{column}_mcse"][text] < 4 * largest_mcse, text


def test_closed_forms_however_far_in_the_tail():
    def at(i, c):
        return stats.norm.logpdf(c, MEAN[i], SD) - stats.norm.logpdf(c)

    def order(x):
        return stats.norm.pdf(x, MEAN[1], SD) * stats.norm.cdf(x, MEAN[0], SD) * stats.norm.sf(x, MEAN[2], SD)

    gap, ordered = (MEAN[1] - MEAN[0]) / SD / 2**0.5, integrate.quad(order, -2, 3)[0]
    inside, prior = np.diff(stats.norm.cdf([-0.1, 0.1], MEAN[2], SD))[0], 2 * stats.norm.cdf(0.1) - 1
    exact = {
        "mu[c] = 0": at(2, 0),
        "mu[0] = 0.5 and mu[b] = 0": at(0, 0.5) + at(1, 0),
        "mu = 0": at(0, 0) + at(1, 0) + at(2, 0),
        "mu[c] < 0": stats.norm.logcdf(0, MEAN[2], SD) + np.log(2),
        "mu[c] > 0": np.log(2),
        "abs(mu[c]) < 0.1": np.log(inside / prior),
        "mu[low dose] < mu[b] < mu[c]": np.log(6 * ordered),
        "ratio < 1": stats.norm.logcdf(-gap) + np.log(2),
        "mu[0] = 0 and mu[0] + mu[b] > 0": at(0, 0) + stats.norm.logsf(0, MEAN[1], SD) + np.log(2),
    }
    table = pb.hypothesis(*means(), list(exact), random_seed=1)
    assert_rows(table, exact)
    against_opposite = {
        "mu[c] > 0": -stats.norm.logcdf(0, MEAN[2], SD),
        "abs(mu[c]) < 0.1": special.logit(inside) - special.logit(prior),
        "mu[low dose] < mu[b] < mu[c]": special.logit(ordered) + np.log(5),
    }
    assert_rows(table, against_opposite, "log_bf_complement")
    assert table.evidence["mu[c] = 0"] == "very strong evidence for the whole model"


def test_curved_boundary_far_in_the_tail():
    radius = np.linalg.norm(MEAN[1:]) / SD
    exact = stats.ncx2.logcdf(0.25 / SD**2, 2, radius**2) - stats.chi2.logcdf(0.25, 2)
    assert_rows(pb.hypothesis(*means(), text := "mu[b]^2 + mu[c]^2 < 0.25", random_seed=1), {text: exact})


def test_scale_of_centred_effects_is_fixed_or_bounded():
    idata, model, whole = known.hierarchy()
    y = np.random.default_rng(0).normal(0, 1.5, 12)

    def given_scale(tau):
        return stats.norm.logpdf(y, 0, np.hypot(1, tau)).sum() - whole

    above = integrate.quad(lambda tau: np.exp(given_scale(tau)) * stats.lognorm.pdf(tau, 0.5), 2, 30)[0]
    exact = {"tau = 0": given_scale(0), "tau = 2": given_scale(2), "tau > 2": np.log(above / stats.lognorm.sf(2, 0.5))}
    assert_rows(pb.hypothesis(idata, model, list(exact), random_seed=1), exact)


def test_fixed_variable_leaves_its_parents_prior_as_written():
    idata, model, whole = known.regression()
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25, 3))
    y = x @ [1, -0.5, 0] + rng.normal(size=25)
    smaller = stats.multivariate_t(shape=2 / 3 * (np.eye(25) + x[:, 1:] @ x[:, 1:].T), df=6).logpdf(y)
    assert_rows(pb.hypothesis(idata, model, "beta[a] = 0", random_seed=1), {"beta[a] = 0": smaller - whole})


def test_impossible_value_is_refused():
    with pytest.raises(pb.BridgeError, match="'p = 0': The density has no limit"):
        pb.hypothesis(*known.beta_binomial()[:2], "p = 0")


@pytest.fixture(scope="module")
def problem():
    return prepare(*means())


@given(
    st.sampled_from(["=", "=="]),
    st.sampled_from(["and", "&", "AND"]),
    st.sampled_from("-\u2212"),
    st.text(" \t", max_size=2),
)
def test_spellings_read_alike(problem, equals, joined, minus, space):
    text = space.join(["`mu`", "[", "'b'", "]", equals, minus, "1e-1", f" {joined} ", "mu[2]", ">", minus, "2", ""])
    constraint = parse(text, problem).constraint
    (pin,) = constraint.pins
    assert (pin.value, pin.elements.tolist()) == (-0.1, [False, True, False])
    assert constraint.restriction.margins_for(problem.sample.layout)(np.array([[0, 0, 1.5]])) == 3.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nu = 0", r"nearest are \['mu'"),
        ("mu[d] > 0", "no element 'd'.*'low dose'"),
        ("mu[b] = mu[c]", "one free variable to a number"),
        ("ratio = 1", "computed from other variables"),
        ("mu[b] = 0 and mu = 1", "two values"),
        ("mu[b] != 0", "cannot be read"),
        ("mu[b]", "cannot be read"),
        ("print('run') > 0", "not among|cannot be read"),
        ("1 < mu[b] < 0", "holds nowhere"),
    ],
)
def test_bad_hypothesis(text, cause):
    with pytest.raises(pb.BridgeError, match=cause):
        pb.hypothesis(*means(), text)


def test_executor_gives_the_same_table():
    texts = ["mu[b] = 0", "mu[b] < 0"]
    with ThreadPoolExecutor(1) as pool:
        watched = known.Watched(pool)
        remote = pb.hypothesis(*means(), texts, random_seed=1, executor=watched)
    assert len(watched.futures) == 2
    assert watched.did_the_work()
    pd.testing.assert_frame_equal(remote, pb.hypothesis(*means(), texts, random_seed=1))


def test_robustness_curve_of_a_one_sided_test():
    y, widths = np.array([0.9, 0.4, 1.3]), np.array([0.5, 8])
    fit = known.normal_mean(y, prior_sd=2.0)[:2]
    curve = pb.prior_sensitivity(
        *fit, var_names="mu", scales=widths / 2, null="mu = 0", alternative="mu > 0", random_seed=1
    )
    sd = (3 + widths**-2) ** -0.5
    exact = np.log(2 * sd / widths) + (y.sum() * sd) ** 2 / 2 + stats.norm.logcdf(y.sum() * sd)
    assert (np.abs(curve.log_bf - exact) < 4 * curve.log_bf_mcse).all()
    np.testing.assert_allclose(curve.prior_scale, widths)
    assert (curve.attrs["alternative"], curve.attrs["null"]) == ("mu > 0", "mu = 0")


def test_no_call_tests_a_value_of_an_improper_variable():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("level") + pm.Normal("effect") * np.array([-1, 1]), 1, observed=[0.0, 1.0])
    rng = np.random.default_rng(0)
    idata = trace_of(level=rng.normal(0.5, 0.5**0.5, SHAPE), effect=rng.normal(1 / 3, 3**-0.5, SHAPE))
    with pytest.raises(pb.BridgeError, match="'level' is improper"):
        pb.hypothesis(idata, model, "level = 0", improper="level")
    for priors in ({"var_names": "effect"}, {"models": {"same": model}}):
        with pytest.raises(pb.BridgeError, match="'level' is improper"):
            pb.prior_sensitivity(idata, model, null="level = 0", improper="level", **priors)
    pb.compute_log_marginal(idata, model, improper="level", random_seed=1)
    # From here on the stored result supplies the declaration.
    curve = pb.prior_sensitivity(idata, model, var_names="effect", scales=[1], null="effect = 0", random_seed=1)
    exact = stats.norm.logpdf(0) - stats.norm.logpdf(0, 1 / 3, 3**-0.5)
    assert abs(curve.log_bf - exact) < 4 * curve.log_bf_mcse
    half = pb.restrict(idata, model, lambda p: p["effect"] > 0, random_seed=1)
    known.assert_right(half, float(idata.log_marginal.log_marginal_likelihood) + np.log(2 * stats.norm.cdf(3**-0.5)))
