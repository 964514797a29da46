"""The trace belongs to the model, and good traces pass in whatever state users have them."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_bridge as pb
from pymc_bridge._compat import get_group, new_trace
from tests import known
from tests.known import assert_right, compute, with_posterior

Y = np.array([0.3, 1.9, 1.1, -0.2, 0.8])
EXACT = stats.multivariate_t(shape=2 / 3 * (np.eye(5) + 1), df=6).logpdf(Y)


def build(prior_width=1.0):
    with pm.Model() as model:
        sd = pm.InverseGamma("variance", 3, 2) ** 0.5
        x = pm.Data("x", np.ones(5))
        pm.Normal("y", x * pm.Normal("mu", 0, prior_width * sd), sd, observed=pm.Data("seen", Y), shape=x.shape)
    return model


@pytest.fixture(scope="module")
def nuts():
    return known.sample(build(), nuts_sampler="pymc")


@pytest.mark.parametrize(
    "sampler",
    [
        lambda model: known.sample(model, chains=1),
        lambda model: known.sample(model, step=pm.Metropolis(), draws=2000),
        lambda model: known.sample(model, step=pm.Slice()),
        lambda model: known.sample(model, step=[pm.NUTS([model["mu"]]), pm.Slice([model["variance"]])]),
        lambda model: known.sample(model, nuts_sampler="pymc", idata_kwargs={"include_transformed": True}),
        lambda model: pm.sample_smc(500, chains=2, cores=1, random_seed=1, progressbar=False),
    ],
    ids=["nutpie", "metropolis", "slice", "compound", "transformed", "smc"],
)
def test_samplers(sampler):
    with build() as model:
        assert_right(compute(sampler(model), model), EXACT)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.isel(draw=slice(None, None, 4)),
        lambda d: d.isel(draw=slice(200, None), chain=[3, 1]),
        lambda d: d.isel(chain=0),
        lambda d: d.astype("float32"),
        lambda d: xr.concat([d.isel(draw=slice(250)), d.isel(draw=slice(250, None))], "draw"),
        lambda d: d.isel(draw=slice(100, None)).assign_coords(draw=range(400)),
        lambda d: d.isel(chain=[2, 3]).assign_coords(chain=range(2)),
        lambda d: d.isel(draw=slice(None, None, -1)).assign_coords(draw=range(500)),
    ],
    ids=["thinned", "sliced", "one chain", "float32", "joined", "renumbered", "chains renumbered", "reversed"],
)
def test_changed_posterior_beside_whole_statistics(nuts, change):
    groups = {"posterior": change(get_group(nuts, "posterior")), "sample_stats": get_group(nuts, "sample_stats")}
    assert_right(compute(new_trace(groups), build()), EXACT)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.transpose("term", "draw", "chain"),
        lambda d: d.sel(term=["c", "a", "b"]),
        lambda d: d.isel(draw=np.random.default_rng(0).permutation(500), chain=[2, 0, 3, 1]),
        lambda d: d[["beta", "variance"]].assign(extra=d.variance * 2),
    ],
)
def test_order_does_not_matter(regression, change):
    changed = compute(with_posterior(regression.idata, change), regression.model)
    assert changed.log_marginal_likelihood == compute(*regression[:2]).log_marginal_likelihood


def test_stuck_chain_gives_the_right_value_with_the_users_own_r_hat():
    idata, model, exact = known.hierarchy()
    idata = with_posterior(idata, lambda d: d.where(d.chain != 2, d.isel(draw=0, drop=True)))
    r_hat = az.summary(idata, kind="diagnostics", round_to=9).r_hat.max()
    with pytest.warns(pb.BridgeWarning, match=rf"Poor draws.*R-hat {r_hat:.2f}"):
        assert_right(compute(idata, model), exact)


def test_other_prior_is_refused(nuts):
    with pytest.raises(pb.BridgeError, match="sampled from another model"):
        compute(nuts, build(prior_width=2.0))


def test_model_set_up_for_prediction_needs_no_changing_back(nuts):
    model = build()
    pm.set_data({"x": np.arange(3.0), "seen": np.zeros(3)}, model)
    assert_right(compute(nuts, model), EXACT)
    np.testing.assert_array_equal(model["x"].get_value(), np.arange(3.0))


def test_other_data_are_refused_when_the_trace_lacks_its_own(nuts):
    model = build()
    pm.set_data({"seen": Y + 0.3}, model)
    with pytest.raises(pb.BridgeError, match="another model"):
        compute(new_trace({name: get_group(nuts, name) for name in ("posterior", "sample_stats")}), model)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda d: d.assign(beta=d.beta.mean(["chain", "draw"]) + 0.7 * (d.beta - d.beta.mean(["chain", "draw"]))),
        lambda d: d.assign(beta=d.beta + 0.1),
    ],
    ids=["too narrow", "shifted"],
)
def test_approximate_draws_give_the_right_value(regression, spoil):
    assert_right(compute(with_posterior(regression.idata, spoil), regression.model), regression.exact)


def test_unconverged_chains_give_the_right_value_with_a_warning(regression):
    idata = with_posterior(regression.idata, lambda d: d.assign(beta=d.beta + 0.15 * (d.chain - 1.5)))
    with pytest.warns(pb.BridgeWarning, match="Poor draws"):
        assert_right(compute(idata, regression.model), regression.exact)


def test_draws_from_far_off_give_the_right_value_with_a_warning(regression):
    idata = with_posterior(regression.idata, lambda d: d.assign(beta=d.beta + 3))
    with pytest.warns(pb.BridgeWarning, match="Poor draws: your draws miss part"):
        assert_right(compute(idata, regression.model), regression.exact)


def test_result_says_which_draws_it_used():
    idata, model, exact = known.beta_binomial()
    with pytest.warns(pb.BridgeWarning, match="Poor draws: your draws miss part"):
        result = compute(known.trace_of(p=np.random.default_rng(0).beta(400, 50, known.SHAPE)), model)
    assert_right(result, exact)
    own, clean = int(result.n_own_draws), compute(idata, model)
    assert own > 0 == clean.n_own_draws
    assert f"{own:,} from chains of our own" in pb.summary(result)
    assert "our own" not in pb.summary(clean)
    with pytest.warns(pb.BridgeWarning, match="far: Poor draws"):
        assert f"rests: {own:,} draws for far." in pb.report({"far": result, "clean": clean})


def test_posterior_that_rounding_cuts_off_is_refused():
    model = known.beside_core(lambda: pm.Kumaraswamy("x", 2, 0.05))
    idata = known.core_trace(x=np.minimum(np.random.default_rng(0).beta(1, 0.05, known.SHAPE) ** 0.5, 1 - 1e-15))
    with pytest.raises(pb.BridgeError, match="'x' lies so near a bound"):
        compute(idata, model)
