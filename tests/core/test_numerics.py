import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from pymc_bridge.core.coordinates.bounds import Bounds
from pymc_bridge.core.density import Density
from pymc_bridge.core.numerics.sparsity import find_pattern
from tests.known import rngs

NORMAL = Density(lambda x, _: (-(x**2).sum(1) / 2, -x), has_gradient=True)


@given(rngs, st.floats(0, 0.6), st.sampled_from([12, 60]))
def test_precision_is_recovered_from_coloured_differences(rng, fill, size):
    links = np.triu(rng.random((size, size)) < fill, 1) * rng.normal(size=(size, size))
    precision = links + links.T + np.diag(1 + np.abs(links + links.T).sum(0))
    pattern = find_pattern(sparse.csr_array((links + links.T != 0) * 1.0), size + 1, size)
    differences = (pattern.colours == np.arange(pattern.n_colours)[:, None]) @ precision
    entries = differences[pattern.colours[pattern.columns], pattern.rows]
    root, v = pattern.factoriser.factor(entries[:, None], np.zeros(size), np.ones(size)), rng.normal(size=(size, 1))
    np.testing.assert_allclose(root.solve_transposed(root.solve(v)), np.linalg.solve(precision, v), atol=1e-10)
    np.testing.assert_allclose(root.times_transposed(root.solve_transposed(v)), v, atol=1e-10)
    assert 2 * root.log_det[0] == pytest.approx(np.linalg.slogdet(precision)[1])


@given(rngs)
def test_unconstrained_density_has_the_right_gradient(rng):
    bounds = Bounds(np.array([-np.inf, 0.5, -np.inf, -1]), np.array([np.inf, np.inf, 2, 3]))
    y, steps, density = rng.normal(size=(1, 4)), 1e-6 * np.eye(4), bounds.unconstrained(NORMAL)
    np.testing.assert_allclose(bounds.unconstrain(bounds.constrain(y)), y)
    differences = (density.value(y + steps) - density.value(y - steps)) / 2e-6
    np.testing.assert_allclose(density.gradient(y)[0], differences, rtol=1e-5, atol=1e-6)
