"""What a slow density costs, and that the limit on evaluations is never passed."""

import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from pytensor.graph import Op
from scipy import stats

import pymc_bridge as pb
from pymc_bridge._compat import get_group, new_trace
from pymc_bridge.core.counter import EvaluationCounter, Paced
from pymc_bridge.core.density import Density
from pymc_bridge.pipeline import progress
from pymc_bridge.pipeline.problem import prepare
from pymc_bridge.pipeline.runtime import running
from pymc_bridge.pipeline.target import posterior_target
from tests import known
from tests.known import assert_right, compute

Y, CALLS = np.array([0.7, -1.2, 0.1]), []
EXACT = stats.norm.logpdf(Y, 0, 2**0.5).sum()
DRAWS = np.random.default_rng(0).normal(Y / 2, 0.5**0.5, (4, 1000, 3))


def log_likelihood(mu):
    CALLS.append(1)
    return -((Y - mu) ** 2).sum() / 2 - 1.5 * np.log(2 * np.pi)


def log_posterior(mu):
    return log_likelihood(mu) - (mu**2).sum() / 2 - 1.5 * np.log(2 * np.pi)


class BlackBox(Op):
    itypes, otypes = (pt.dvector,), (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.array(log_likelihood(inputs[0]))


@pytest.fixture
def model():
    with pm.Model() as model:
        pm.Potential("data", BlackBox()(pm.Normal("mu", shape=3)))
    CALLS.clear()
    return model


@pytest.mark.parametrize(("limit", "most"), [(None, 4000), (1000, 1000)])
def test_black_box_is_called_sparingly(model, limit, most):
    result = compute(known.trace_of(mu=DRAWS), model, max_evaluations=limit)
    assert_right(result, EXACT)
    assert len(CALLS) <= result.n_evaluations <= most


@pytest.mark.parametrize(("noise", "are_used"), [(0, True), (1e-3, False)])
def test_stored_densities_are_used_only_if_they_are_ours(model, noise, are_used):
    exact = EXACT + stats.norm.logpdf(DRAWS, Y / 2, 0.5**0.5).sum(2)
    stored = xr.Dataset({"lp": (("chain", "draw"), 5 + exact + noise * DRAWS[..., 0])})
    idata = new_trace({"posterior": get_group(known.trace_of(mu=DRAWS), "posterior"), "sample_stats": stored})
    with running() as runtime:
        draws = posterior_target(prepare(idata, model), runtime).some_draws(100)
    np.testing.assert_allclose(draws.log_density, exact.ravel()[:: 1 if are_used else 40])


@given(st.integers(1000, 40_000), st.sampled_from([2, 12]), st.booleans())
def test_limit_is_never_passed(limit, size, vectorized):
    sizes = []

    def heavy_tails(x):
        sizes.append(len(np.atleast_2d(x)))
        return -np.log(np.pi * (1 + x**2)).sum(-1)

    draws = np.random.default_rng(limit).standard_cauchy((1000, size))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pb.BridgeWarning)
        result = pb.bridge_sampling(draws, heavy_tails, vectorized=vectorized, max_evaluations=limit, random_seed=1)
    assert sum(sizes) <= result.n_evaluations <= limit
    assert not result.reliable or abs(result.log_marginal) < 4 * result.mcse


def test_funnel_needs_more_than_a_small_limit():
    idata, model, exact = known.hierarchy()
    with pytest.warns(pb.BridgeWarning, match="Out of evaluations"):
        assert not compute(idata, model, max_evaluations=5000).reliable
    assert_right(compute(idata, model, max_evaluations=50_000), exact)
    with pytest.raises(pb.BridgeError, match="max_evaluations=1,000 is too few"):
        compute(*known.hierarchy(300)[:2], max_evaluations=1000)


def test_executor_and_target_of_bridge_sampling():
    with ThreadPoolExecutor(2) as pool:
        watched = known.Watched(pool)
        slow = pb.bridge_sampling(
            DRAWS, lambda x: time.sleep(1e-4) or log_posterior(x), executor=watched, random_seed=1
        )
    assert watched.did_the_work()
    assert slow.log_marginal == pb.bridge_sampling(DRAWS, log_posterior, random_seed=1).log_marginal
    assert pb.bridge_sampling(DRAWS, log_posterior, target_mcse=0.05, random_seed=1).n_evaluations < 1000


def test_interrupt_stops_the_threads_before_their_batches_end():
    seen, counter = [], EvaluationCounter()

    def evaluate(x, with_gradient):
        seen.append(len(x))
        if len(seen) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05 * len(x))
        return x[:, 0], x

    density = Density(Paced(evaluate, counter), False, 2, counter)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    with pytest.raises(KeyboardInterrupt):
        density.map(density.value, np.zeros((4, 500, 1)))
    assert sum(seen) < 100


def test_progress_bar_moves(monkeypatch):
    shown = []
    monkeypatch.setattr(progress.Progress, "update", lambda self, task, completed, total: shown.append(completed))
    result = pb.bridge_sampling(DRAWS, log_posterior, random_seed=1)
    assert shown == sorted(shown)
    assert len(set(shown)) > 5
    assert shown[-1] == result.n_evaluations


def test_standard_normal_in_many_dimensions_without_a_gradient():
    draws = np.random.default_rng(0).normal(size=(4000, 300))
    result = pb.bridge_sampling(draws, lambda x: -(x**2).sum(1) / 2, vectorized=True, random_seed=1)
    assert result.reliable
    assert abs(result.log_marginal - 150 * np.log(2 * np.pi)) < 4 * result.mcse < 0.04


def test_large_trace_is_thinned_and_says_so():
    idata, model, exact = known.hierarchy(4500)
    result = compute(idata, model)
    assert_right(result, exact)
    assert "thinned to 1,000 draws" in pb.summary(result)
    assert result.n_draws == 500


@pytest.mark.parametrize("seed", range(4))
def test_many_margins_without_moments(seed):
    draws = np.random.default_rng(seed).standard_cauchy((4000, 20))
    result = pb.bridge_sampling(draws, lambda x: -np.log(np.pi * (1 + x**2)).sum(1), vectorized=True, random_seed=seed)
    assert result.reliable
    assert abs(result.log_marginal) < 4 * result.mcse < 0.04
