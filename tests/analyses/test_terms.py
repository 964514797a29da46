"""Submodels of a linear model with a known noise, whose data are then Gaussian."""

from concurrent.futures import ThreadPoolExecutor

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_bridge as pb
from tests import known

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(3, 1, 48), "kind": list("uvw") * 16, "on": np.repeat(["no", "yes"], 24)})
DATA["y"] = 0.4 * DATA.x + 0.5 * (DATA.on == "yes") + RNG.normal(size=48)
ON, KINDS = (DATA.on == "yes").to_numpy(float), np.c_[DATA.kind == "v", DATA.kind == "w"].astype(float)
COLUMNS = {"x": DATA.x.to_numpy()[:, None], "on": ON[:, None], "x:on": (DATA.x.to_numpy() * ON)[:, None], "kind": KINDS}
PRIORS = {"Intercept": bmb.Prior("Normal", mu=0, sigma=1), "common": bmb.Prior("Normal", mu=0, sigma=1), "sigma": 1.0}


def fitted(formula, priors=PRIORS):
    model = bmb.Model(formula, DATA, priors=priors)
    sampler = {"inference_method": "nutpie", "draws": 500, "tune": 500, "chains": 4, "cores": 1}
    return model.fit(random_seed=1, progressbar=False, **sampler), model


@pytest.fixture(scope="module")
def fit():
    return fitted("y ~ x * on + kind")


@pytest.fixture(scope="module")
def table(fit):
    return pb.compare_terms(*fit, prior="beta-binomial", random_seed=1)


def design(name):
    """Bambi's intercept is that of the centred predictors."""
    columns = np.hstack([np.zeros((48, 0)), *(COLUMNS[term] for term in name.split(" + ") if term != "1")])
    return np.c_[np.ones(48), columns - columns.mean(0)], columns.mean(0)


def exact(name):
    x, _ = design(name)
    return stats.multivariate_normal(cov=np.eye(48) + x @ x.T).logpdf(DATA.y)


def test_every_submodel_that_respects_marginality(table):
    without_kind = ["x", "on", "x + on", "x + on + x:on"]
    assert set(table.index) == {"1", "kind", *without_kind, *(f"{name} + kind" for name in without_kind)}
    assert (np.abs(table.log_marginal - list(map(exact, table.index))) < 4 * table.mcse).all()
    assert table.mcse.max() < 0.01
    assert table.attrs["prior"]["1"] == pytest.approx(3 * table.attrs["prior"]["x"]) == 1 / 5
    has_kind = table.index.str.contains("kind")
    assert pb.inclusion(table).probability["kind"] == pytest.approx(table.weight[has_kind].sum())
    assert "x + on" in pb.report(table)
    assert len(pb.plot_compare(table).get_yticks()) == 10


def test_drop_one_on_an_executor(fit):
    with ThreadPoolExecutor(1) as pool:
        watched = known.Watched(pool)
        table = pb.compare_terms(*fit, models="drop_one", random_seed=1, executor=watched)
    assert watched.did_the_work()
    assert set(table.index) == {"x + on + x:on + kind", "x + on + kind", "x + on + x:on"}
    pd.testing.assert_frame_equal(table, pb.compare_terms(*fit, models="drop_one", random_seed=1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"terms": ["z"]}, "common terms"), ({"terms": ["x"]}, "interaction holds"), ({"prior": "flat"}, "`prior` must")],
)
def test_bad_options(fit, options, cause):
    with pytest.raises(pb.BridgeError, match=cause):
        pb.compare_terms(*fit, **options)


def test_limit_on_models():
    frame = pd.DataFrame(RNG.normal(size=(30, 14)), columns=list("abcdefghijklmy"))
    model = bmb.Model("y ~ " + " + ".join("abcdefghijklm"), frame, priors=PRIORS)
    draws = {name: RNG.normal(size=known.SHAPE) for name in ["Intercept", *"abcdefghijklm"]}
    with pytest.raises(pb.BridgeError, match="over 4,096 submodels"):
        pb.compare_terms(known.trace_of(**draws), model)


@pytest.mark.parametrize("conditional", [False, True])
def test_averaged_effects(fit, table, conditional):
    def posterior_means(name):
        x, means = design(name)
        coefficients = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ DATA.y)
        return coefficients[0] - means @ coefficients[1:], coefficients[1] if name.startswith("x") else np.nan

    intercepts, slopes = np.transpose(list(map(posterior_means, table.index)))
    weights, has_slope = table.weight.to_numpy(), ~np.isnan(slopes)
    averaged = pb.average_posterior(fit, table, conditional=conditional, random_seed=1)
    found = az.summary(averaged, kind="stats", round_to=9)
    expected = weights[has_slope] @ slopes[has_slope] / (weights[has_slope].sum() if conditional else 1)
    for name, value in (("Intercept", weights @ intercepts), ("x", expected)):
        assert found["mean"][name] == pytest.approx(value, abs=4 * found["sd"][name] / 2000**0.5)
    zeros = float((averaged.posterior["x"] == 0).mean())
    assert zeros == pytest.approx(0 if conditional else weights[~has_slope].sum(), abs=4 * (0.25 / 2000) ** 0.5)


def test_averaging_fits_with_a_null_without_parameters():
    fits = {"effect": known.normal_mean()[:2], "null": known.point_null()[:2]}
    table = pb.compare(fits, random_seed=1)
    mu = pb.average_posterior(fits, table, random_seed=1).posterior["mu"]
    share = special.expit(known.CORE - stats.norm.logpdf(0.7))
    assert float((mu != 0).mean()) == pytest.approx(share, abs=4 * (0.25 / 2000) ** 0.5)
    assert ((mu == 0) == (mu.model == "null")).all()
    traces = {"effect": fits["effect"][0], "null": known.core_trace(other=np.ones(known.SHAPE))}
    with pytest.raises(pb.BridgeError, match=r"lack \['other'\]. Use average_posterior"):
        pb.average_predictions(traces, table, group="posterior")


def test_hypotheses_on_factors(fit):
    texts = ["on > 0", "on[yes] > 0", "kind = 0", "kind[u] < kind[v] < kind[w]"]
    with pytest.warns(pb.BridgeWarning, match=r"Unequal orders.* 0\.125, .* 0\.167"):
        table = pb.hypothesis(*fit, texts, random_seed=1)
    assert table.warning.tolist() == ["", "", "", "unequal orders"]
    x, _ = design("x + on + x:on + kind")
    covariance = np.linalg.inv(np.eye(6) + x.T @ x)
    log_bf = np.log(2 * stats.norm.cdf((covariance @ x.T @ DATA.y)[2] / covariance[2, 2] ** 0.5))
    assert (np.abs(table.log_bf - log_bf) < 4 * table.log_bf_mcse)[texts[:2]].all()
    assert table.log_marginal["kind = 0"] == pytest.approx(exact("x + on + x:on"), abs=4 * table.mcse["kind = 0"])
    with pytest.raises(pb.BridgeError, match="contrast"):
        pb.hypothesis(*fit, "Intercept = 0")


def test_shared_variable_with_another_prior_is_named(fit):
    other = fitted("y ~ x", PRIORS | {"common": bmb.Prior("Normal", mu=0, sigma=3)})
    with pytest.warns(
        pb.BridgeWarning, match=r"Priors differ: .* 'x' \(Normal\(mu=0, sigma=1\) or Normal\(mu=0, sigma=3\)\), but"
    ):
        pb.compare({"full": (fit[0].copy(), fit[1]), "x": other}, random_seed=1)
