import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pymc_bridge.core.bridge.control_variates import ControlVariates
from pymc_bridge.core.bridge.equation import LogRatios, iterate
from pymc_bridge.core.bridge.estimate import estimate_from
from pymc_bridge.core.bridge.log_ratios import collect_log_ratios
from pymc_bridge.core.density import Density
from pymc_bridge.core.diagnostics import judge
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.integrate import integrate
from pymc_bridge.core.modes.search import ModeHints
from pymc_bridge.core.numerics.sobol import normal_points, sobol_sets
from pymc_bridge.core.proposals.maps.affine import gaussian
from pymc_bridge.core.proposals.maps.tails import HeavyTails
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.settings import Settings
from pymc_bridge.messages import Code
from tests.known import rngs

LOG_MASS = np.log(2 * np.pi)
NORMAL = Density(lambda x, _: (-(x**2).sum(1) / 2, -x), has_gradient=True)


def run_with(rng, shift=0.0, variance=1.0):
    """The bridge to a two-dimensional normal from a proposal that is given, not fitted."""
    draws = Draws.of_chains(rng.normal(size=(4, 500, 2)), NORMAL)
    proposal = Proposal.of_flow(gaussian(np.array([shift, 0]), variance * np.eye(2)), 2, mirror=False)
    ratios = collect_log_ratios([(proposal, draws)], NORMAL, 2000, rng, sobol=False)
    return estimate_from(ratios, textbook=True), draws


def importance(ratios):
    return special.logsumexp(ratios.proposal) - np.log(ratios.proposal.size)


@given(rngs)
def test_the_two_ends_of_the_iteration(rng):
    ratios = LogRatios(rng.normal(size=(1, 50)), np.zeros((1, 50), int), rng.normal(size=(1, 70, 1)))
    reciprocal = np.log(50) - special.logsumexp(-ratios.posterior)
    assert iterate(ratios, 0.3, start=200, max_iter=1)[0][0] == pytest.approx(importance(ratios), abs=1e-9)
    assert iterate(ratios, 0.3, start=-200, max_iter=1)[0][0] == pytest.approx(reciprocal, abs=1e-9)


@given(rngs, st.floats(-1e7, 1e7))
def test_a_constant_in_the_density_moves_the_estimate_by_itself(rng, constant):
    ratios = run_with(rng, variance=2)[0].ratios
    moved = estimate_from(LogRatios(ratios.posterior + constant, ratios.chain, ratios.proposal + constant)).optimal
    assert moved.converged
    assert moved.log_marginal - constant == pytest.approx(estimate_from(ratios).log_marginal, abs=1e-7)


def test_narrow_proposal_hurts_the_bridge_far_less_than_importance_sampling():
    runs = [run_with(rng, variance=1 / 50)[0] for rng in np.random.default_rng(0).spawn(40)]
    bridge = np.array([run.log_marginal for run in runs]) - LOG_MASS
    sampled = np.array([importance(run.ratios) for run in runs]) - LOG_MASS
    assert np.linalg.norm(bridge) < np.linalg.norm(sampled) / 8


def test_error_bar_holds_with_a_wide_proposal():
    estimates = [run_with(rng, variance=50)[0] for rng in np.random.default_rng(0).spawn(200)]
    assert 0.9 <= np.mean([abs(w.log_marginal - LOG_MASS) < 2 * w.mcse for w in estimates]) <= 0.99


@given(rngs)
def test_shifted_proposal_is_not_reliable(rng):
    estimate, _ = run_with(rng, shift=6.0)
    assert judge(estimate.diagnostics, of_user_draws=False).reason.code is Code.poor_overlap


@given(rngs, st.integers(1, 3), st.floats(0.3, 0.8))
def test_controls_have_mean_zero(rng, size, weight):
    z = normal_points(sobol_sets(1, 2**14, size, rng)[0], size, rng)
    values = ControlVariates.at(z, 2, HeavyTails(weight, size)).values
    assert (np.abs(values.mean(0)) < 4 * stats.sem(values)).all()


@pytest.mark.parametrize("size", [1, 3, 8])
def test_tuned_error_is_true(size):
    """On independent logs of gamma variables, whose left tails are exponential."""
    density = Density(lambda x, _: ((2 * x - np.exp(x)).sum(1), 2 - np.exp(x)), has_gradient=True)
    scores = []
    for rng in np.random.default_rng(0).spawn(60):
        draws = Draws.of_chains(np.log(rng.gamma(2, size=(4, 200, size))), density)
        estimate = integrate(draws, density, Settings(work=2**16), ModeHints(), rng)
        scores.append(estimate.log_marginal / estimate.mcse)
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
    estimate = integrate(draws, density, Settings(), ModeHints(), rng)
    assert abs(estimate.log_marginal - np.log(3) - 3 * LOG_MASS) < 4 * estimate.mcse < 0.01
