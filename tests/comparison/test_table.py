import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import pymc_bridge as pb
from tests import known
from tests.known import made_up

Y = np.array([1.0, 2.0, 4.0])


def test_table():
    table = pb.compare({"b": made_up(-12, 0.04), "a": made_up(-10, 0.03)}, prior={"a": 1, "b": 3}, reference="b")
    weight = 1 / (1 + 3 * np.exp(-2))
    assert list(table.index) == ["a", "b"]
    assert table.loc["a"].to_dict() == {
        "rank": 0,
        "log_marginal": -10,
        "mcse": 0.03,
        "log_bf": 2,
        "log_bf_mcse": pytest.approx(0.05),
        "bf": pytest.approx(np.exp(2)),
        "weight": pytest.approx(weight),
        "weight_mcse": pytest.approx(weight * (1 - weight) * 0.05),
        "evidence": "positive evidence for this model",
        "warning": "",
    }
    assert table.loc["b", "log_bf_mcse"] == 0


@pytest.mark.parametrize(
    ("log_bf", "label"),
    [
        (0.9, "weak"),
        (2.9, "positive"),
        (4.9, "strong"),
        (5.1, "very strong"),
    ],
)
def test_evidence(log_bf, label):
    assert pb.compare({"a": made_up(0), "b": made_up(-log_bf)}).evidence["b"] == f"{label} evidence for the reference"


@pytest.mark.parametrize("reference", ["a", "b"])
def test_huge_bayes_factor(reference):
    table = pb.compare({"a": made_up(-5), "b": made_up(-1005)}, reference=reference)
    assert np.isfinite(table.select_dtypes("number")).all().all()
    assert list(table.weight) == [1, 0]


@given(st.lists(st.floats(-30, 30), min_size=2, max_size=6), st.floats(-1e6, 1e6))
def test_weights_and_their_errors_match_simulation(values, shift):
    table = pb.compare({i: made_up(value + shift, 1e-3) for i, value in enumerate(values)}).sort_index()
    noisy = special.softmax(np.random.default_rng(0).normal(values, 1e-3, (20000, len(values))), axis=1)
    np.testing.assert_allclose(table.weight, special.softmax(values), atol=1e-8)
    np.testing.assert_allclose(table.weight_mcse, noisy.std(0), rtol=0.03, atol=1e-11)


@pytest.mark.parametrize(
    "options", [{"prior": [1]}, {"prior": [-1, 2]}, {"prior": [0, 0]}, {"prior": {"a": 1}}, {"reference": "c"}]
)
def test_bad_options(options):
    with pytest.raises(pb.BridgeError, match=next(iter(options))):
        pb.compare({"a": made_up(0), "b": made_up(1)}, **options)


def test_pairs_are_computed_and_a_failure_loses_nothing():
    free, null = known.normal_mean(Y), known.point_null(Y)
    with pytest.warns(pb.BridgeWarning, match="'broken' has no result.*lacks 'mu'"):
        pairs = {"broken": (known.beta_binomial().idata, free.model), "free": free[:2], "null": null[:2]}
        table = pb.compare(pairs, random_seed=1)
    assert list(table.index) == ["free", "null", "broken"]
    assert table.log_bf["null"] == pytest.approx(null.exact - free.exact, abs=1e-3)
    assert table.warning["broken"].startswith("failed")
    assert free.idata.log_marginal.log_marginal_likelihood == table.log_marginal["free"]


def test_pair_keeps_a_stored_result_only_if_it_is_of_that_model():
    idata, model, _ = known.normal_mean(Y)
    stored = float(pb.compute_log_marginal(idata, model, random_seed=1).log_marginal.log_marginal_likelihood)
    null, other = known.point_null(Y), known.normal_mean(Y, prior_sd=1.02)
    assert pb.compare({"free": (idata, model), "null": null[:2]}, random_seed=2).log_marginal["free"] == stored
    table = pb.compare({"free": (idata, other.model), "null": null[:2]}, random_seed=2)
    assert table.log_marginal["free"] == pytest.approx(other.exact, abs=1e-4)


def test_loo_can_rank_differently():
    y = np.random.default_rng(0).normal(size=30)
    y += 1.2 - y.mean()
    with pm.Model() as vague:
        pm.Normal("y", pm.Normal("mu", 0, 1e11), 1, observed=y)
    idata = known.trace_of(mu=np.random.default_rng(0).normal(1.2, 30**-0.5, known.SHAPE))
    with pytest.warns(pb.BridgeWarning, match=r"Rankings differ.*'vague' \(rank 1\) above 'null' \(rank 0\)"):
        table = pb.compare({"vague": (idata, vague), "null": known.point_null(y)[:2]}, loo=True, random_seed=1)
    within_error = {"vague": known.normal_mean(y - 0.8, 300)[:2], "null": known.point_null(y - 0.8)[:2]}
    assert list(pb.compare(within_error, loo=True, random_seed=1).loo_rank) == [1, 0]
    left_out = stats.norm.logpdf(y, (y.sum() - y) / 29, np.sqrt(1 + 1 / 29)).sum()
    assert table.elpd_loo["vague"] == pytest.approx(left_out, abs=0.15)
    assert table.elpd_loo["null"] == pytest.approx(stats.norm.logpdf(y).sum())
    assert list(table.loo_rank) == [1, 0]


def test_stored_result_is_kept_only_for_its_own_model():
    def build(limit):
        with pm.Model() as model:
            mu = pm.Normal("mu")
            pm.Potential("wall", pm.math.switch(mu > -limit, 0, -np.inf))
            pm.Normal("y", mu, 1, observed=6.0)
        return model

    idata = known.trace_of(mu=np.random.default_rng(0).normal(3, 0.5**0.5, known.SHAPE))
    stored = pb.compute_log_marginal(idata, build(2), potentials={"wall": "prior"}, random_seed=1).log_marginal
    table = pb.compare({limit: (idata.copy(), build(limit)) for limit in (2, 1)}, reference=2, random_seed=2)
    assert table.log_marginal[2] == stored.log_marginal_likelihood
    assert table.log_bf[1] == pytest.approx(np.log(stats.norm.cdf(2) / stats.norm.cdf(1)), abs=4 * table.log_bf_mcse[1])


def test_loo_with_a_row_that_no_parameter_touches():
    def fit(x, y):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu") * x, 1, observed=y)
        return known.trace_of(mu=np.random.default_rng(0).normal(Y.sum() / 4, 0.5, known.SHAPE)), model

    pairs = {"three": fit(np.ones(3), Y), "four": fit(np.r_[np.ones(3), 0], np.r_[Y, 0.5])}
    scores = pb.compare(pairs, loo=True, check_data=False, random_seed=1).elpd_loo
    assert scores["four"] - scores["three"] == pytest.approx(stats.norm.logpdf(0.5))
