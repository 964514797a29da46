import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pymc_bridge.core.proposals.maps.affine import fit_informed, fit_moments
from pymc_bridge.core.proposals.maps.base import Composition, ScoredPoints, fit_composition
from pymc_bridge.core.proposals.maps.margins import fit_margins
from pymc_bridge.core.proposals.maps.tails import HeavyTails
from pymc_bridge.core.proposals.maps.triangular import fit_triangular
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
