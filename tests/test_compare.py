import numpy as np
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import pymc_bridge as pb
from pymc_bridge._compat import new_trace
from tests import known
from tests.known import compute, made_up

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
        "evidence": "positive for",
        "warning": "",
    }
    assert table.loc["b", "log_bf_mcse"] == 0


@pytest.mark.parametrize(
    ("log_bf", "label"),
    [
        (0.9, "barely worth mentioning"),
        (2.9, "positive against"),
        (4.9, "strong against"),
        (5.1, "very strong against"),
    ],
)
def test_evidence(log_bf, label):
    assert pb.compare({"a": made_up(0), "b": made_up(-log_bf)}).evidence["b"] == label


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


def result_of(likelihood):
    with pm.Model() as model:
        likelihood()
    return compute(None, model)


def normal(y, name="y"):
    return lambda: pm.Normal(name, observed=y)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (normal(Y), normal(np.log(Y)), "values differ"),
        (normal(Y), normal(Y[:2]), "3 values against 2"),
        (normal(Y), lambda: pm.Poisson("y", 2, observed=Y), "probability"),
        (normal(Y), lambda: pm.Censored("y", pm.Normal.dist(), None, 4, observed=Y), "censoring"),
        (lambda: pm.Binomial("y", 5, 0.5, observed=Y), lambda: pm.Binomial("y", 6, 0.5, observed=Y), "trials"),
    ],
)
def test_other_observations_are_refused(first, second, cause):
    results = {"a": result_of(first), "b": result_of(second)}
    with pytest.raises(pb.BridgeError, match=cause):
        pb.compare(results)
    assert len(pb.compare(results, check_data=False)) == 2


@pytest.mark.parametrize("other", [normal(Y, "z"), lambda: (normal(Y[:1], "p")(), normal(Y[1:], "q")())])
def test_same_observations_under_other_names(other):
    table = pb.compare({"a": result_of(normal(Y)), "b": result_of(other)})
    np.testing.assert_allclose(table.weight, 0.5)


@pytest.mark.parametrize("other", [normal(Y[::-1]), lambda: pm.Potential("y", pm.logp(pm.Normal.dist(), Y))])
def test_unconfirmed_observations(other):
    with pytest.warns(pb.BridgeWarning, match="could not be sure"):
        pb.compare({"a": result_of(normal(Y)), "b": result_of(other)})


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
    y += 0.4 - y.mean()
    with pytest.warns(pb.BridgeWarning, match="Rankings differ"):
        table = pb.compare(
            {"vague": known.normal_mean(y, 300)[:2], "null": known.point_null(y)[:2]}, loo=True, random_seed=1
        )
    left_out = stats.norm.logpdf(y, (y.sum() - y) / 29, np.sqrt(1 + 1 / 29)).sum()
    assert table.elpd_loo["vague"] == pytest.approx(left_out, abs=0.15)
    assert table.elpd_loo["null"] == pytest.approx(stats.norm.logpdf(y).sum())
    assert list(table.loo_rank) == [1, 0]


MASSES = {"": 1, "a": 4, "b": 2, "a b": 6, "a b b:a": 3}


@pytest.mark.parametrize(
    ("matched", "expected"),
    [
        (False, {"a": 13 / 3 / 1.5, "b": 11 / 5 / 1.5, "b:a": 3 / 13 * 4}),
        (True, {"a": 10 / 3, "b": 8 / 5, "b:a": 3 / 6}),
    ],
)
def test_inclusion(matched, expected):
    results = {name: made_up(np.log(mass)) for name, mass in MASSES.items()}
    table = pb.inclusion(results, {name: name.split() for name in MASSES}, matched=matched)
    assert table.bf.to_dict() == pytest.approx(expected)
    assert table.probability["a"] == pytest.approx(10 / 13 if matched else 13 / 16)
    if matched:
        assert table.log_bf_mcse["b:a"] == pytest.approx(0.01 * 2**0.5)


def test_inclusion_needs_terms():
    with pytest.raises(pb.BridgeError, match="Pass terms="):
        pb.inclusion({"a": made_up(0), "b": made_up(1)})


def test_predictions_are_matched_by_name():
    def predicting(value, n=3):
        draws = xr.Dataset({"y": (("chain", "draw", "row"), np.full((4, 1000, n), value))})
        return new_trace({"posterior_predictive": draws})

    table = pb.compare({"low": made_up(0), "high": made_up(np.log(4))})
    mixed = pb.average_predictions({"low": predicting(0.0), "high": predicting(1.0)}, table, random_seed=1)
    y = mixed.posterior_predictive["y"]
    assert y.shape == (1, 4000, 3)
    assert float(y.mean()) == pytest.approx(0.8, abs=4 * np.sqrt(0.16 / 4000))
    assert ((y == 1) == (y.model == "high")).all()
    with pytest.raises(pb.BridgeError, match="do not line up"):
        pb.average_predictions({"low": predicting(0.0), "high": predicting(1.0, 4)}, table)


def test_pooled_repeats():
    fits = [known.regression(seed) for seed in range(4)]
    repeats = [compute(*fit[:2], random_seed=seed) for seed, fit in enumerate(fits)]
    pooled = pb.pool(repeats)
    known.assert_right(pooled, fits[0].exact, max(repeat.mcse for repeat in repeats))
    assert pooled.spread == pytest.approx(np.std([repeat.log_marginal_likelihood for repeat in repeats], ddof=1))
    with pytest.raises(pb.BridgeError, match="share draws"):
        pb.pool([repeats[0], repeats[0]])
    with pytest.warns(pb.BridgeWarning, match="Repeats disagree"):
        assert not pb.pool([repeats[0].assign(log_marginal_likelihood=fits[0].exact + 1), *repeats[1:]]).reliable
