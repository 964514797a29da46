import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats

from pymc_bridge.core.bounds import Bounds
from pymc_bridge.core.bridge import LogRatios, iterate
from pymc_bridge.core.controls import Controls
from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.estimator import Run, bridge
from pymc_bridge.core.maps.affine import fit_informed, fit_moments, gaussian
from pymc_bridge.core.maps.base import Chain, Cloud, fit_chain
from pymc_bridge.core.maps.margins import fit_margins
from pymc_bridge.core.maps.pattern import find_pattern
from pymc_bridge.core.maps.tails import HeavyTails
from pymc_bridge.core.maps.triangular import fit_triangular
from pymc_bridge.core.proposal import Proposal
from pymc_bridge.core.reference import normal_points, sobol_sets
from pymc_bridge.core.sampling import collect
from pymc_bridge.core.settings import Settings
from pymc_bridge.core.verdict import judge
from pymc_bridge.core.weighting import weigh
from pymc_bridge.errors import BridgeError

seeds = st.integers(0, 2**31).map(np.random.default_rng)
LOG_MASS = np.log(2 * np.pi)
NORMAL = Density(lambda x, _: (-(x**2).sum(1) / 2, -x), has_gradient=True)


def run_with(rng, shift=0.0, variance=1.0):
    """The bridge to a two-dimensional normal from a proposal that is given, not fitted."""
    draws = Draws.of_chains(rng.normal(size=(4, 500, 2)), NORMAL)
    proposal = Proposal.flat(gaussian(np.array([shift, 0]), variance * np.eye(2)), 2, mirror=False)
    ratios = collect([(proposal, draws)], NORMAL, 2000, rng, sobol=False)
    return Run("given", proposal, ratios, weigh(ratios, lean=False)), draws


def importance(ratios):
    return special.logsumexp(ratios.proposal) - np.log(ratios.proposal.size)


@given(seeds)
def test_the_two_ends_of_the_iteration(rng):
    ratios = LogRatios(rng.normal(size=(1, 50)), np.zeros((1, 50), int), rng.normal(size=(1, 70, 1)))
    reciprocal = np.log(50) - special.logsumexp(-ratios.posterior)
    assert iterate(ratios, 0.3, start=200, max_iter=1)[0][0] == pytest.approx(importance(ratios), abs=1e-9)
    assert iterate(ratios, 0.3, start=-200, max_iter=1)[0][0] == pytest.approx(reciprocal, abs=1e-9)


@given(seeds, st.floats(-1e7, 1e7))
def test_a_constant_in_the_density_moves_the_estimate_by_itself(rng, constant):
    ratios = run_with(rng, variance=2)[0].ratios
    moved = weigh(LogRatios(ratios.posterior + constant, ratios.chain, ratios.proposal + constant)).best
    assert moved.converged
    assert moved.log_marginal - constant == pytest.approx(weigh(ratios).best.log_marginal, abs=1e-7)


def test_narrow_proposal_hurts_the_bridge_far_less_than_importance_sampling():
    runs = [run_with(rng, variance=1 / 50)[0] for rng in np.random.default_rng(0).spawn(40)]
    bridge = np.array([run.weighed.best.log_marginal for run in runs]) - LOG_MASS
    sampled = np.array([importance(run.ratios) for run in runs]) - LOG_MASS
    assert np.linalg.norm(bridge) < np.linalg.norm(sampled) / 8


def test_error_bar_holds_with_a_wide_proposal():
    weighed = [run_with(rng, variance=50)[0].weighed for rng in np.random.default_rng(0).spawn(200)]
    assert 0.9 <= np.mean([abs(w.best.log_marginal - LOG_MASS) < 2 * w.mcse for w in weighed]) <= 0.99


@given(seeds)
def test_shifted_proposal_is_not_reliable(rng):
    try:
        fault = judge(*run_with(rng, shift=6.0), r_hat=1.0)
    except BridgeError as error:
        fault = str(error)
    assert "overlap" in fault


@given(seeds, st.integers(1, 4))
def test_maps_invert_and_know_their_jacobians(rng, size):
    x = rng.gamma(3, size=(400, size))
    x[:, -1] += x[:, 0] ** 2 / 4
    fitted = fit_chain([fit_moments, fit_triangular, fit_margins], Cloud(x, np.zeros_like(x)))
    chain = Chain([fitted, HeavyTails(0.4, size)])
    z = rng.normal(size=(1, size))
    point, log_det = chain.forward(z)
    np.testing.assert_allclose(
        np.hstack([z[0], log_det]), np.hstack([a.ravel() for a in chain.inverse(point)]), atol=1e-8
    )
    steps = 1e-6 * np.eye(size)
    jacobian = (chain.forward(z + steps)[0] - chain.forward(z - steps)[0]) / 2e-6
    assert np.linalg.slogdet(jacobian)[1] == pytest.approx(log_det[0], abs=1e-5)


@given(seeds)
def test_informed_gaussian_is_exact_from_few_points(rng):
    cov, mean, x = stats.wishart(9, np.eye(4)).rvs(random_state=rng), rng.normal(size=4), rng.normal(size=(12, 4))
    fitted, _ = fit_informed(Cloud(x, (mean - x) @ np.linalg.inv(cov)))
    np.testing.assert_allclose(fitted.mean, mean, atol=1e-6)
    np.testing.assert_allclose(fitted.root @ fitted.root.T, cov, atol=1e-6)


@given(seeds, st.floats(0, 0.6), st.sampled_from([12, 60]))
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


@given(seeds)
def test_released_density_has_the_right_gradient(rng):
    bounds = Bounds(np.array([-np.inf, 0.5, -np.inf, -1]), np.array([np.inf, np.inf, 2, 3]))
    y, steps, density = rng.normal(size=(1, 4)), 1e-6 * np.eye(4), bounds.released(NORMAL)
    np.testing.assert_allclose(bounds.release(bounds.confine(y)), y)
    differences = (density.value(y + steps) - density.value(y - steps)) / 2e-6
    np.testing.assert_allclose(density.gradient(y)[0], differences, rtol=1e-5, atol=1e-6)


@given(seeds, st.integers(1, 3), st.floats(0.3, 0.8))
def test_controls_have_mean_zero(rng, size, weight):
    z = normal_points(sobol_sets(1, 2**14, size, rng)[0], size, rng)
    values = Controls.at(z, 2, HeavyTails(weight, size)).values
    assert (np.abs(values.mean(0)) < 4 * stats.sem(values)).all()


@pytest.mark.parametrize("size", [1, 3, 8])
def test_tuned_error_is_true(size):
    """On independent logs of gamma variables, whose left tails are exponential."""
    density = Density(lambda x, _: ((2 * x - np.exp(x)).sum(1), 2 - np.exp(x)), has_gradient=True)
    scores = []
    for rng in np.random.default_rng(0).spawn(60):
        draws = Draws.of_chains(np.log(rng.gamma(2, size=(4, 200, size))), density)
        weighed = bridge(draws, density, Settings(min_evaluations=4096), rng).weighed
        scores.append(weighed.best.log_marginal / weighed.mcse)
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_neck_of_a_funnel_that_the_draws_missed():
    """Neal's funnel, without its draws below one standard deviation."""

    def funnel(x, _):
        v, rest = x[:, 0], x[:, 1:]
        squares = (rest**2).sum(1) * np.exp(-v)
        return -(v**2 / 9 + squares + 5 * v) / 2, np.c_[-v / 9 + (squares - 5) / 2, -rest * np.exp(-v)[:, None]]

    rng, density = np.random.default_rng(0), Density(funnel, has_gradient=True)
    v = 3 * stats.truncnorm.rvs(-1, np.inf, size=(4, 500, 1), random_state=rng)
    draws = Draws.of_chains(np.dstack([v, np.exp(v / 2) * rng.normal(size=(4, 500, 5))]), density)
    weighed = bridge(draws, density, Settings(), rng).weighed
    assert abs(weighed.best.log_marginal - np.log(3) - 3 * LOG_MASS) < 4 * weighed.mcse < 0.01
