import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.maps.affine import fit_axes, fit_informed, fit_moments
from pymc_bridge.core.proposals.maps.base import Composition, ScoredPoints, fit_composition
from pymc_bridge.core.proposals.maps.margins import fit_margins
from pymc_bridge.core.proposals.maps.regressed import fit_regressed
from pymc_bridge.core.proposals.maps.tails import HeavyTails
from pymc_bridge.core.proposals.maps.triangular import fit_triangular
from pymc_bridge.core.proposals.mixture import fit_mixture
from tests.known import rngs


@given(rngs, st.integers(1, 4))
def test_maps_invert_and_know_their_jacobians(rng, size):
    x = rng.gamma(3, size=(400, size))
    x[:, -1] += x[:, 0] ** 2 / 4
    fitted = fit_composition([fit_moments, fit_triangular, fit_margins], ScoredPoints(x, np.zeros_like(x)))
    chain = Composition([fitted, HeavyTails(0.4, size)])
    z = rng.normal(size=(1, size))
    point, log_det = chain.forward(z)
    np.testing.assert_allclose(
        np.hstack([z[0], log_det]), np.hstack([a.ravel() for a in chain.inverse(point)]), atol=1e-8
    )
    steps = 1e-6 * np.eye(size)
    jacobian = (chain.forward(z + steps)[0] - chain.forward(z - steps)[0]) / 2e-6
    assert np.linalg.slogdet(jacobian)[1] == pytest.approx(log_det[0], abs=1e-5)


@given(rngs)
def test_informed_gaussian_is_exact_from_few_points(rng):
    cov, mean, x = stats.wishart(9, np.eye(4)).rvs(random_state=rng), rng.normal(size=4), rng.normal(size=(12, 4))
    fitted, _ = fit_informed(ScoredPoints(x, (mean - x) @ np.linalg.inv(cov)))
    np.testing.assert_allclose(fitted.mean, mean, atol=1e-6)
    np.testing.assert_allclose(fitted.root @ fitted.root.T, cov, atol=1e-6)


@given(rngs, st.integers(1, 3))
def test_mixture_samples_its_own_density(rng, size):
    """Importance sampling from it then gives a normal density a mass of one."""
    x = rng.normal(size=(600, size)) * rng.choice([0.3, 1.5], (600, 1)) + rng.choice([0, 6], (600, 1))
    mixture = fit_mixture(ScoredPoints(x, np.zeros_like(x)), n_modes=2)
    points, log_density = mixture.sample(rng.normal(size=(20_000, mixture.n_inputs)))
    weights = np.exp(stats.norm.logpdf(points, 0, 0.8).sum(1) - log_density)
    assert abs(weights.mean() - 1) < 5 * stats.sem(weights) < 0.15


def test_margins_fit_long_tails():
    x = np.random.default_rng(0).standard_t(3, (4000, 5))
    z, log_det = fit_composition([fit_axes, fit_margins], ScoredPoints(x, np.zeros_like(x))).inverse(x)
    divergence = stats.t.logpdf(x, 3).sum(1) - (stats.norm.logpdf(z).sum(1) - log_det)
    assert divergence.mean() < 0.1


def test_regressed_locals_are_a_change_of_variables():
    rng = np.random.default_rng(0)
    theta, z = rng.normal(0, 0.3, (2000, 1)), rng.normal(size=(2000, 4))
    x = np.c_[theta, theta**2 + np.exp(theta) * z]
    score = np.c_[np.zeros(2000), -z * np.exp(-theta)]
    given = fit_regressed(np.array([0]), Draws(x, z[:, 0], score, np.zeros(2000, int)))[0].given(theta)
    inputs, log_det = given.inverse(x)
    np.testing.assert_allclose(given.forward(inputs)[0], x, atol=1e-10)
    log_ratios = (stats.norm.logpdf(z) - theta).sum(1) - (stats.norm.logpdf(inputs).sum(1) - log_det)
    assert np.abs(log_ratios).mean() < 0.05
