import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import pymc_bridge as pb
from pymc_bridge.model.rescale import rescalable
from pymc_bridge.model.snapshot import Snapshot
from tests import known
from tests.known import assert_right

Y = np.random.default_rng(0).normal(0.6, 1, 20)


def exact(prior_sd):
    return known.normal_mean(Y, prior_sd).exact


def test_scales_reweight_where_they_can_and_refit_where_they_cannot():
    idata, model, _ = known.normal_mean(Y)
    scales, null = [4, 0.02, 0.5, 1, 8, 64], known.point_null(Y)
    curve = pb.prior_sensitivity(idata, model, var_names="mu", scales=scales, null=null[:2], random_seed=1)
    assert list(curve.prior) == scales
    assert list(curve.refitted) == [scale == 0.02 for scale in scales]
    for scale in scales:
        assert_right(curve.sel(prior=scale), exact(scale))
    np.testing.assert_allclose(curve.log_bf, [exact(scale) - null.exact for scale in scales], atol=1e-3)
    assert curve.crossings == pytest.approx([optimize.brentq(lambda s: exact(s) - null.exact, 1, 64)], rel=0.02)
    assert "log_marginal" not in idata
    assert_right(known.compute(idata, model), exact(1))


def uniform(half_width):
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", -half_width, half_width), 1, observed=Y)
    return model


def test_models_with_other_supports():
    models = {"same": uniform(0.4), "grown": uniform(3)}
    curve = pb.prior_sensitivity(known.sample(uniform(0.4)), uniform(0.4), models=models, loo=True, random_seed=1)
    assert list(curve.refitted) == [False, True]
    at_mean = stats.norm.logpdf(Y, Y.mean()).sum() + np.log(2 * np.pi / 20) / 2
    for label, half in (("same", 0.4), ("grown", 3)):
        mass = np.diff(stats.norm.cdf([-half, half], Y.mean(), 20**-0.5))[0]
        assert_right(curve.sel(prior=label), at_mean + np.log(mass / (2 * half)))
    left_out = stats.norm.logpdf(Y, (Y.sum() - Y) / 19, np.sqrt(20 / 19)).sum()
    assert float(curve.elpd_loo[1]) == pytest.approx(left_out, abs=0.15)


@pytest.mark.parametrize(
    ("prior", "centre"),
    [
        *[(lambda f=f: f("x", 1, 2), 1) for f in (pm.Normal, pm.Cauchy, pm.Laplace, pm.Logistic, pm.Gumbel, pm.Moyal)],
        *[(lambda f=f: f("x", 2), 0) for f in (pm.HalfNormal, pm.HalfCauchy, pm.Exponential)],
        *[
            (lambda f=f: f("x", 3, 2), 0)
            for f in (pm.Gamma, pm.InverseGamma, pm.Weibull, pm.LogNormal, pm.HalfStudentT)
        ],
        (lambda: pm.StudentT("x", 4, mu=1, sigma=2), 1),
        (lambda: pm.Normal("x", 1, tau=4), 1),
        (lambda: pm.Uniform("x", -1, 3), 1),
        (lambda: pm.MvNormal("x", [1.0], [[2.0]]), 1),
        (lambda: pm.MvStudentT("x", 4, mu=[1.0], scale=[[2.0]]), 1),
    ],
)
def test_scaling_stretches_the_prior_about_its_centre(prior, centre):
    with pm.Model() as model:
        x = prior()
    copy, multiplier = rescalable(Snapshot(model), ["x"])
    multiplier.set_value(3.0)
    point = np.full(x.type.shape, 1.7)
    stretched = Snapshot(copy).evaluate([pm.logp(copy["x"], centre + 3 * (point - centre))])[0]
    assert stretched + np.log(3) == pytest.approx(Snapshot(model).evaluate([pm.logp(x, point)])[0], abs=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"var_names": ["p"]}, "no one meaning.*`models`"),
        ({"var_names": ["q"]}, "'q' is no free variable"),
        ({"var_names": ["p"], "scales": [0, 1]}, "positive multipliers"),
        ({}, "either"),
        ({"models": {"other": known.normal_mean().model}}, "differs.*parameters"),
        ({"models": {"other": known.beta_binomial(hits=3).model}}, "different observations"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(pb.BridgeError, match=cause):
        pb.prior_sensitivity(*known.beta_binomial()[:2], **options)
