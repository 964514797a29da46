from concurrent.futures import ThreadPoolExecutor

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import pymc_bridge as pb
from pymc_bridge.model.bambi import BambiDetails
from tests.known import Watched, assert_right, compute, point_null

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(5, 1, 36), "kind": list("uvw") * 12, "group": np.repeat(list("abcdef"), 6)})
DATA["y"] = 0.5 * DATA.x + np.repeat(RNG.normal(size=6), 6) + RNG.normal(size=36)
DATA["size"], DATA["w"] = np.exp(DATA.y), [1, 2] * 18
FORMULA = "y ~ x + kind + (1|group)"
PRIORS = {
    "Intercept": bmb.Prior("Normal", mu=0, sigma=3),
    "common": bmb.Prior("Normal", mu=0, sigma=1),
    "1|group": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=1)),
    "sigma": 1.0,
}


def fitted(formula, **options):
    model = bmb.Model(formula, DATA, **options)
    sampler = {"inference_method": "nutpie", "draws": 500, "tune": 500, "chains": 4, "cores": 1}
    return model.fit(random_seed=1, progressbar=False, **sampler), model


@pytest.fixture(scope="module")
def mixed():
    return fitted(FORMULA, priors=PRIORS)


def exact(slope_sd=1.0, group_sd=1.0):
    """Bambi's intercept is that of the centred predictors."""
    design = np.c_[slope_sd * DATA.x, DATA.kind == "v", DATA.kind == "w"]
    design, groups = design - design.mean(0), pd.get_dummies(DATA.group).to_numpy(float)

    def joint(tau):
        cov = 9 + design @ design.T + tau**2 * groups @ groups.T + np.eye(36)
        return stats.multivariate_normal(cov=cov).pdf(DATA.y) * stats.halfnorm.pdf(tau, scale=group_sd)

    return np.log(integrate.quad(joint, 0, 20, epsabs=0)[0])


def test_default_trace(mixed):
    result = compute(*mixed)
    assert_right(result, exact())
    assert result.attrs["terms"] == '["x", "kind", "1|group"]'


def test_pair_is_computed_by_the_executor(mixed):
    with ThreadPoolExecutor(1) as pool:
        watched = Watched(pool)
        table = pb.compare({"mixed": (mixed[0].copy(), mixed[1]), "null": point_null(DATA.y)[:2]}, executor=watched)
    assert len(watched.futures) == 2
    assert watched.did_the_work()
    assert table.log_marginal["mixed"] == pytest.approx(exact(), abs=0.01)


def test_its_pymc_model_is_refused(mixed):
    with pytest.raises(pb.BridgeError, match="Pass the Bambi model"):
        compute(mixed[0], mixed[1].backend.model)


@pytest.mark.parametrize(("term", "width"), [("x", "slope_sd"), ("1|group", "group_sd")])
def test_sensitivity_of_a_term(mixed, term, width):
    curve = pb.prior_sensitivity(*mixed, var_names=[term], scales=[2], random_seed=1)
    assert_right(curve.isel(prior=0), exact(**{width: 2}))


def test_default_priors_are_mentioned_once_and_terms_come_from_formulas():
    with pytest.warns(pb.BridgeWarning) as caught:
        table = pb.compare({formula: fitted(formula) for formula in ("y ~ 1", "y ~ x")}, random_seed=1)
    assert " ".join(str(warning.message) for warning in caught).count("scaled some priors from the data") == 1
    assert pb.inclusion(table).log_bf["x"] == pytest.approx(table.log_marginal["y ~ x"] - table.log_marginal["y ~ 1"])


def test_rebuilt_model_needs_no_fit(mixed):
    rebuilt = bmb.Model(FORMULA, DATA, priors=PRIORS)
    assert_right(compute(mixed[0], rebuilt), exact())


@pytest.mark.filterwarnings("ignore:(?s).*Default priors")
def test_transformed_response_and_weights():
    plain, logged, weighted = (fitted(f"{response} ~ 1") for response in ("size", "log(size)", "weighted(size, w)"))
    table = pb.compare({"plain": plain, "log": logged}, transformed={"size": "log"}, random_seed=1)
    assert float(logged[0].log_marginal.log_jacobian) == pytest.approx(-DATA.y.sum())
    assert float(plain[0].log_marginal.log_jacobian) == 0
    for idata, model in (plain, logged):
        model.predict(idata, kind="response")
    mixed = pb.average_predictions({"plain": plain, "log": logged}, table.assign(weight=[1.0, 0]), random_seed=1)
    assert table.index[0] == "log"
    assert np.log(mixed.posterior_predictive["size"]).mean() == pytest.approx(DATA.y.mean(), abs=0.05)
    with pytest.raises(pb.BridgeError, match=r"`transformed` names \['sise'\]"):
        pb.compare({"plain": plain, "log": logged}, transformed={"sise": "log"})
    with pytest.raises(pb.BridgeError, match="weights differ"):
        pb.compare({"plain": plain, "weighted": weighted})


def test_factors_of_another_parameter_keep_its_name():
    model = bmb.Model(bmb.Formula("y ~ x", "sigma ~ x * kind"), DATA)
    model.build()
    assert BambiDetails.of(model).factors["sigma_x:kind"] == ["sigma_x", "sigma_kind"]
