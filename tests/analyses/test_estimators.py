import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_bridge as pb
from pymc_bridge.core.modes.search import ModeHints
from tests import known
from tests.core.test_modes import squared


@pytest.fixture(scope="module")
def fit():
    return known.beta_binomial(a=20, b=20, trials=400, hits=60)


@pytest.fixture(scope="module")
def table(fit):
    return pb.compare_estimators(*fit[:2], random_seed=1)


@pytest.mark.parametrize("name", ["bridge", "importance", "reciprocal_importance", "stepping_stone"])
def test_trustworthy_estimators_are_right(fit, table, name):
    row = table.loc[name]
    assert row.trustworthy
    assert row.agrees
    assert abs(row.log_marginal - fit.exact) < 4 * row.mcse < 0.3


def test_laplace_is_at_the_unconstrained_mode(table):
    a, b = 20 + 60, 20 + 340
    p = a / (a + b)
    peak = stats.binom.logpmf(60, 400, p) + stats.beta.logpdf(p, 20, 20) + np.log(p * (1 - p))
    expected = peak + np.log(2 * np.pi / ((a + b) * p * (1 - p))) / 2
    assert table.log_marginal["laplace"] == pytest.approx(expected, abs=1e-5)


def test_the_failing_estimators_are_marked_and_nothing_is_stored(fit, table):
    assert table.log_marginal["harmonic_mean"] > fit.exact + 3
    assert table.log_marginal["prior_mean"] < fit.exact - 1
    assert not table.trustworthy[["harmonic_mean", "prior_mean"]].any()
    assert table.attrs["agree"]
    assert "log_marginal" not in fit.idata


def test_all_estimators_allow_for_a_cut_prior():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", transform=pm.distributions.transforms.log), 3, observed=0.0)
    idata = known.trace_of(mu=np.abs(np.random.default_rng(0).normal(0, 0.9**0.5, known.SHAPE)))
    table = pb.compare_estimators(idata, model, random_seed=1).drop("laplace")
    assert (abs(table.log_marginal - stats.norm.logpdf(0, 0, 10**0.5)) < 4 * table.mcse).all()


def test_by_draws(fit):
    table = pb.estimators_by_draws(*fit[:2], n_draws=[100, 2000], random_seed=1)
    bridge = table.query("estimator == 'bridge'")
    assert list(bridge.n_draws) == [100, 2000]
    assert (abs(bridge.log_marginal - fit.exact) < 4 * bridge.mcse).all()
    assert len(pb.plot_estimators_by_draws(table).containers) == 5


def test_plot(table):
    ax = pb.plot_estimators(table)
    assert ax.get_yticklabels()[-1].get_text() == "stepping stone"
    np.testing.assert_allclose(ax.containers[0][0].get_xdata().astype(float), table.difference[table.trustworthy])


def test_stepping_stone_shows_a_mode_that_the_search_missed(monkeypatch):
    monkeypatch.setattr("pymc_bridge.pipeline.integration.mode_hints", lambda target: ModeHints())
    model, chains, exact, _ = squared(0)
    with pytest.warns(pb.BridgeWarning, match="Estimators disagree"):
        table = pb.compare_estimators(chains([1, 1, 1, 1]), model, random_seed=1)
    assert not table.attrs["agree"]
    assert table.log_marginal["bridge"] == pytest.approx(exact - np.log(2), abs=0.01)
    assert abs(table.log_marginal["stepping_stone"] - exact) < 4 * table.mcse["stepping_stone"]
