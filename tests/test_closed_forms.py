import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph import Apply, Op
from scipy import special, stats

import pymc_bridge as pb
from tests import known
from tests.known import assert_right, compute

CASES = [known.beta_binomial, known.regression, known.dirichlet_multinomial, known.hierarchy]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("method", "largest_mcse"), [("auto", 0.003), ("normal", 0.06), ("warp3", 0.06)])
def test_closed_form(case, method, largest_mcse):
    idata, model, exact = case()
    assert_right(compute(idata, model, method=method, target_mcse=largest_mcse), exact, largest_mcse)


def test_closed_forms_depend_on_the_jacobian(monkeypatch):
    """Without it, the Beta(4, 11) posterior on the logit scale becomes Beta(3, 10), with a known mass."""
    _, model, exact = known.beta_binomial()
    logp = model.logp
    monkeypatch.setattr(model, "logp", lambda **options: logp(**options | {"jacobian": False}))
    idata = known.trace_of(p=np.random.default_rng(0).beta(3, 10, known.SHAPE))
    assert_right(compute(idata, model), exact + special.betaln(3, 10) - special.betaln(4, 11))


def test_point_null_is_exact():
    _, model, exact = known.point_null([0.7, -1.2])
    result = pb.compute_log_marginal(None, model).log_marginal
    assert result.log_marginal_likelihood == pytest.approx(exact, abs=1e-6)
    assert result.mcse == 0


def test_sparse_hierarchy_past_the_dense_limit():
    idata, model, exact = known.hierarchy(3200)
    assert_right(compute(idata, model), exact)
    with pytest.raises(pb.BridgeError, match="limit for a dense fit"):
        compute(idata, model, method="warp3")


class Doubled(Op):
    """Has no gradient."""

    def make_node(self, x):
        return Apply(self, [pt.as_tensor(x)], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0])


def test_model_without_gradient():
    with pm.Model() as model:
        pm.Normal("y", Doubled()(pm.Normal("mu")), 1, observed=0.7)
    idata = known.trace_of(mu=np.random.default_rng(0).normal(1.4 / 5, 5**-0.5, known.SHAPE))
    assert_right(compute(idata, model), stats.norm.logpdf(0.7, 0, 5**0.5))


def test_huge_log_marginal_converges_like_a_small_one():
    idata, model, exact = known.normal_mean()
    with model:
        pm.Normal("far", 0, 1, observed=np.float64(4500))
    result = compute(idata, model)
    assert_right(result, exact + stats.norm.logpdf(4500), 1e-3)
    assert result.n_iter < 10


def test_constants_keep_double_precision():
    y = np.zeros(200_000)
    with pm.Model() as model:
        pm.Normal("y", 0, 3, observed=y)
    assert compute(None, model).log_marginal_likelihood == pytest.approx(stats.norm.logpdf(y, 0, 3).sum(), abs=1e-6)


def test_other_back_end():
    idata, model, exact = known.beta_binomial()
    assert_right(compute(idata, model, compile_kwargs={"mode": "FAST_COMPILE"}, max_evaluations=4000), exact)


def test_declared_log_makes_a_model_of_y():
    y = np.array([0.5, 2.0, 3.5])
    idata, model, exact = known.normal_mean(np.log(y))
    with pm.Model() as direct:
        pm.LogNormal("y", pm.Normal("mu"), 1, observed=y)
    declared = compute(idata, model, transformed={"y": "log"})
    assert_right(declared, exact - np.log(y).sum())
    table = pb.compare({"logs": declared, "direct": compute(idata, direct)})
    assert table.log_bf.abs().max() < 1e-3
