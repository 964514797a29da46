import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import pymc_bridge as pb

DRAWS = np.random.default_rng(0).normal(size=(4, 300, 2))
LOG_MASS = np.log(2 * np.pi)


def normal(x):
    return -(x**2).sum(-1) / 2


def assert_right(result, exact):
    assert result.reliable
    assert abs(result.log_marginal - exact) < 4 * result.re_sd < 0.04


def test_conjugate_normal():
    draws = np.random.default_rng(0).normal(150 / 101, (100 / 101) ** 0.5, 2000)
    result = pb.bridge_sampling(draws, lambda t: -((1.5 - t) ** 2 + t**2 / 100) / 2 - np.log(20 * np.pi), random_seed=1)
    assert_right(result, stats.norm.logpdf(1.5, 0, 101**0.5))
    assert result.iter_history[-1] == result.log_marginal
    assert result.proposal.cov == pytest.approx(np.array([[100 / 101]]), abs=0.1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.log_marginal = 0


@pytest.mark.parametrize("vectorized", [False, True])
def test_every_form_of_input_gives_one_result(vectorized):
    frame = pd.DataFrame(DRAWS.reshape(-1, 2), columns=["a", "b"]).assign(chain__=np.repeat(range(4), 300), lp__=0.0)
    interleaved = frame.iloc[np.arange(1200).reshape(4, 300).T.ravel()]
    forms = [DRAWS, DRAWS.tolist(), frame, interleaved]
    results = [pb.bridge_sampling(x, normal, vectorized=vectorized, random_seed=1) for x in forms]
    assert len({result.log_marginal for result in results}) == 1
    assert_right(results[0], LOG_MASS)


@pytest.mark.parametrize("with_gradient", [False, True])
def test_bounds(with_gradient):
    rng = np.random.default_rng(0)
    draws = pd.DataFrame({"p": rng.beta(2, 5, 2000), "up": rng.gamma(3, size=2000), "down": -rng.gamma(4, size=2000)})

    def log_f(x):
        return np.log(x[0] * (1 - x[0]) ** 4 * x[1] ** 2 * (-x[2]) ** 3) - x[1] + x[2]

    def gradient(x):
        return [1 / x[0] - 4 / (1 - x[0]), 2 / x[1] - 1, 3 / x[2] + 1]

    options = {"lower": {"p": 0, "up": 0}, "upper": [1, None, 0], "gradient": gradient if with_gradient else None}
    assert_right(pb.bridge_sampling(draws, log_f, random_seed=1, **options), special.betaln(2, 5) + np.log(2 * 6))


def test_zero_density_counts_as_zero_and_nan_is_reported():
    draws = np.abs(DRAWS)
    assert_right(
        pb.bridge_sampling(draws, lambda x: normal(x) if (x > 0).all() else -np.inf, random_seed=1),
        LOG_MASS - np.log(4),
    )
    with pytest.warns(pb.BridgeWarning, match=r"NaN at \d+ points"):
        result = pb.bridge_sampling(draws, lambda x: normal(x) + 0 * np.log(x).sum(), random_seed=1)
    assert result.n_nan > 0
    assert_right(result, LOG_MASS - np.log(4))


def test_without_a_split_the_estimate_is_low_and_not_reliable():
    with pytest.warns(pb.BridgeWarning, match="Biased estimate"):
        results = [
            pb.bridge_sampling(rng.normal(size=(400, 10)), normal, split=False, vectorized=True, random_seed=rng)
            for rng in np.random.default_rng(0).spawn(10)
        ]
    errors = [result.log_marginal - 5 * LOG_MASS for result in results]
    assert np.mean(errors) < -4 * stats.sem(errors)
    assert not any(result.reliable for result in results)


def test_max_iter(capsys):
    with pytest.warns(pb.BridgeWarning, match="Not converged"):
        result = pb.bridge_sampling(DRAWS, normal, max_iter=1, vectorized=True, verbose=True, random_seed=1)
    assert (result.converged, result.reliable, result.n_iter) == (False, False, 1)
    assert "iteration 1" in capsys.readouterr().out


def test_four_draws_give_an_unreliable_result():
    with pytest.warns(pb.BridgeWarning, match="Poor overlap"):
        assert not pb.bridge_sampling([-1.0, 0.6, 0.1, 1.2], normal, random_seed=1).reliable


@pytest.mark.parametrize("vectorized", [False, True])
def test_exception_comes_back_with_its_point(vectorized):
    def fragile(x):
        if (x == DRAWS[0, 4]).all(-1).any():
            raise KeyError("boom")
        return normal(x)

    with pytest.raises(pb.BridgeError, match="boom") as caught:
        pb.bridge_sampling(DRAWS, fragile, vectorized=vectorized)
    assert str(DRAWS[0, 4].tolist()) in str(caught.value)


@pytest.mark.parametrize(
    ("draws", "options", "cause"),
    [
        (DRAWS[0, :3], {}, "Too few draws"),
        (
            pd.DataFrame(DRAWS[0], columns=["a", "b"]).assign(c=DRAWS[1, :, 0], d=lambda d: d.a - d.c),
            {},
            r"\['a', 'c', 'd'\]",
        ),
        (np.c_[DRAWS[0], np.ones(300)], {}, r"singular.*\[2\]"),
        (DRAWS, {"lower": [None, 0]}, r"\[1\] lie on or outside"),
        (DRAWS, {"lower": [0, 0, 0]}, "each of the 2"),
        (DRAWS, {"log_posterior": lambda x: np.log(x[0])}, "not finite at"),
        (DRAWS, {"log_posterior": lambda x: x}, "one number"),
        (np.where(DRAWS > 3, np.nan, DRAWS), {}, "NaN"),
        (DRAWS, {"max_iter": 0}, "positive"),
    ],
)
def test_refusals(draws, options, cause):
    with pytest.raises(pb.BridgeError, match=cause):
        pb.bridge_sampling(draws, **{"log_posterior": normal} | options)


@given(st.integers(0, 2**31), st.integers(1, 6), st.floats(-8, 8))
def test_any_gaussian_in_any_units(seed, size, log_scale):
    rng = np.random.default_rng(seed)
    cov = np.atleast_2d(stats.wishart(size + 2, np.eye(size)).rvs(random_state=rng)) * np.exp(2 * log_scale)
    target = stats.multivariate_normal(rng.normal(size=size) * 100, cov)
    draws = target.rvs(1000, random_state=rng).reshape(1000, size)
    result = pb.bridge_sampling(draws, target.logpdf, vectorized=True, random_seed=rng)
    assert abs(result.log_marginal) < 5 * result.re_sd < 0.02


@pytest.mark.parametrize(("end", "title", "reliable"), [(0, "Missing bound", False), (0.6, "Unvisited range", True)])
def test_column_whose_bound_was_left_out_is_named(end, title, reliable):
    draws = pd.DataFrame({"a": DRAWS[..., 0].ravel(), "b": stats.truncnorm(-9, end).rvs(1200, random_state=0)})
    with pytest.warns(pb.BridgeWarning, match=f"{title}: the draws of column 'b' end at"):
        assert pb.bridge_sampling(draws, normal, vectorized=True, random_seed=1).reliable == reliable


def test_column_that_the_function_ignores():
    draws = np.c_[DRAWS.reshape(-1, 2), np.random.default_rng(1).random(1200)]
    with pytest.raises(pb.BridgeError, match=r"ignores the columns \[2\]"):
        pb.bridge_sampling(draws, lambda x: normal(x[:2]), lower={2: 0})
    bounded = pb.bridge_sampling(draws, lambda x: normal(x[:2]), lower={2: 0}, upper={2: 1}, random_seed=1)
    assert_right(bounded, LOG_MASS)


@pytest.mark.filterwarnings("ignore::pymc_bridge.BridgeWarning")
def test_correlated_heavy_tails_are_not_lost():
    """Chains that a proposal is fitted to leave such tails, and the estimate is then several errors too low."""
    rng = np.random.default_rng(0)
    rotation = stats.ortho_group.rvs(10, random_state=rng)

    def log_f(x):
        return -np.log(np.pi * (1 + (x @ rotation) ** 2)).sum(1)

    draws = rng.standard_cauchy((3, 4, 1000, 10)) @ rotation.T
    results = [pb.bridge_sampling(x, log_f, vectorized=True, random_seed=seed) for seed, x in enumerate(draws)]
    assert all(result.reliable and abs(result.log_marginal) < 3 * result.mcse for result in results)


def test_shelf_that_no_draw_visits():
    """A hundredth of the mass lies where the flow for a banana bends away."""

    def log_f(x):
        banana = normal(np.c_[x[:, 0], (x[:, 1] - x[:, 0] ** 2) / 0.3]) - np.log(0.3)
        shelf = normal((x - [6, 5]) / 0.7) - 2 * np.log(0.7)
        return np.logaddexp(np.log(0.99) + banana, np.log(0.01) + shelf) - LOG_MASS

    z = np.random.default_rng(0).normal(size=(2, 4, 1000))
    draws = np.stack([z[0], z[0] ** 2 + 0.3 * z[1]], axis=-1)
    for seed in range(3):
        result = pb.bridge_sampling(draws, log_f, vectorized=True, random_seed=seed)
        assert abs(result.log_marginal) < 3 * result.mcse < 0.03
