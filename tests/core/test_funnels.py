"""Draws that miss a funnel's neck. No data bear on these hierarchies, so each integrates to one."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from scipy import stats

import pymc_bridge as pb
from pymc_bridge.core.coordinates.funnels import Funnel
from pymc_bridge.core.density import Density
from tests.known import CORE, SHAPE, assert_right, beside_core, compute, core_trace, rngs
from tests.test_closed_forms import Doubled

pytestmark = pytest.mark.filterwarnings("ignore:Poor draws", "ignore:Unvisited range")


def scales_above_the_neck(rng, shape=SHAPE):
    """Half-normal, without the lowest fifth of the mass."""
    return stats.halfnorm.ppf(rng.uniform(0.2, 1, shape))


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (lambda scale: pm.Laplace("x", 0, scale, shape=10), stats.laplace),
        (lambda scale: pm.StudentT("x", 3, sigma=scale, shape=10), stats.t(3)),
        (lambda scale: pm.Normal("x", 0, Doubled()(scale) / 2, shape=10), stats.norm),
    ],
    ids=["laplace", "student", "no gradient"],
)
def test_centred_locals(family, law):
    rng = np.random.default_rng(0)
    scale = scales_above_the_neck(rng)
    idata = core_trace(scale=scale, x=scale[..., None] * law.rvs(size=(*SHAPE, 10), random_state=rng))
    assert_right(compute(idata, beside_core(lambda: family(pm.HalfNormal("scale")))), CORE)


def test_cholesky_factor():
    rng = np.random.default_rng(0)
    first, second, rho = *scales_above_the_neck(rng, (2, *SHAPE)), 2 * rng.beta(2, 2, SHAPE) - 1
    idata = core_trace(root=np.dstack([first, second * rho, second * np.sqrt(1 - rho**2)]))
    model = beside_core(lambda: pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1.0, shape=2)))
    assert_right(compute(idata, model), CORE)


@pytest.mark.parametrize("exponent", [1, -0.5], ids=["sd", "precision"])
def test_function_without_a_graph_or_a_gradient(exponent):
    def log_density(p):
        scale = p[:, 1] ** exponent
        prior = stats.norm.logpdf(p[:, 0]) + stats.halfnorm.logpdf(scale) + np.log(abs(exponent) * scale / p[:, 1])
        return prior + stats.t.logpdf(p[:, 2:], 5, p[:, :1], scale[:, None]).sum(1)

    rng = np.random.default_rng(0)
    mean, scale = rng.normal(size=(*SHAPE, 1)), scales_above_the_neck(rng, (*SHAPE, 1))
    draws = np.dstack([mean, scale ** (1 / exponent), mean + scale * rng.standard_t(5, (*SHAPE, 8))])
    result = pb.bridge_sampling(draws, log_density, lower=[None, 0, *[None] * 8], vectorized=True, random_seed=1)
    assert result.reliable
    assert abs(result.log_marginal) < 4 * result.mcse < 0.04


@pytest.mark.filterwarnings("ignore:NaN densities")
def test_rounding_noise_deep_in_a_neck_is_no_mass():
    """At a tiny sigma the Gamma density is a difference of numbers near 1e16."""
    rng = np.random.default_rng(0)
    sigma = np.abs(rng.normal(0, 0.01, (*SHAPE, 1)))
    idata = core_trace(sigma=sigma[..., 0], x=rng.gamma(sigma**-2, sigma**2, (*SHAPE, 10)))
    model = beside_core(lambda: pm.Gamma("x", mu=1, sigma=pm.HalfNormal("sigma", 0.01), shape=10))
    assert_right(compute(idata, model), CORE)


@given(rngs)
def test_straightening_is_a_change_of_variables(rng):
    basis = np.insert(rng.normal(size=(3, 3)) / 3 + np.eye(3), 1, 0, axis=1)
    funnel = Funnel(1, rng.choice([1, -0.5]), rng.normal(), rng.normal(size=4), np.linalg.pinv(basis)[:, :2], basis[:2])
    original = Density(lambda x, _: (-(x**2).sum(1) / 2, -x), has_gradient=True)
    straight, u, steps = funnel.pulled_back(original), rng.normal(size=(1, 4)), 1e-6 * np.eye(4)
    x, jacobian = funnel.to_original(u), (funnel.to_original(u + steps) - funnel.to_original(u - steps)) / 2e-6
    np.testing.assert_allclose(funnel.straightened(x), u, atol=1e-9)
    assert straight.value(u) == pytest.approx(original.value(x) + np.linalg.slogdet(jacobian)[1], abs=1e-6)
    slopes = (straight.value(u + steps) - straight.value(u - steps)) / 2e-6
    np.testing.assert_allclose(straight.gradient(u)[0], slopes, rtol=1e-5, atol=1e-5)
