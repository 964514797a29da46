import numpy as np
import pymc as pm
import pytest

import pymc_bridge as pb
from tests.known import SHAPE, beside_core, compute, core_trace

PATH = np.eye(4, k=1, dtype=int) + np.eye(4, k=-1, dtype=int)


@pytest.mark.parametrize(
    ("construct", "cause"),
    [
        (lambda: pm.Flat("x"), "'x' has an improper"),
        (lambda: pm.HalfFlat("x"), "'x' has an improper"),
        (lambda: pm.AR("x", [0.5], init_dist=pm.Flat.dist(), steps=2), "'x' has an improper"),
        (lambda: pm.Censored("x", pm.Normal.dist(), lower=0, upper=None), "'x' has a point mass"),
        (lambda: pm.HurdleGamma("x", 0.5, 2, 1), "'x' has a point mass"),
        (lambda: pm.Normal("x", observed=[0.1], total_size=9), "'x' uses Minibatch"),
        (lambda: pm.Normal("x", observed=pm.Minibatch(np.zeros(9), batch_size=3)), "'x' uses Minibatch"),
        (lambda: pm.Dirichlet("x", [1, 1], default_transform=None), "'x' has no transform"),
        (lambda: pm.ZeroSumNormal("x", shape=3, default_transform=None), "'x' has no transform"),
        (lambda: pm.Simulator("x", lambda rng, size: rng.normal(size=size), observed=[0.1]), "'x' is a Simulator"),
    ],
)
def test_refused(construct, cause):
    with pytest.raises(pb.BridgeError, match=cause):
        compute(core_trace(x=np.ones(SHAPE)), beside_core(construct))


def test_missing_term_that_depends_on_a_parameter_is_refused():
    model = beside_core(lambda: pm.ICAR("x", W=PATH, sigma=pm.HalfNormal("s")))
    rng = np.random.default_rng(0)
    with pytest.raises(pb.BridgeError, match="'x' leaves out a term that depends on its sigma"):
        compute(core_trace(s=rng.gamma(2, size=SHAPE), x=rng.normal(size=(*SHAPE, 4))), model)


@pytest.mark.parametrize(
    ("construct", "shape", "cause"),
    [
        (lambda: pm.CAR("x", np.zeros(4), PATH, 0.5, 1.0, shape=(2, 4)), (2, 4), "not that of a batch"),
        (lambda: pm.ICAR("x", W=np.kron(np.eye(2, dtype=int), PATH)), (8,), "has islands"),
    ],
)
def test_spatial_prior_without_a_constant_is_refused(construct, shape, cause):
    with pytest.raises(pb.BridgeError, match=cause):
        compute(core_trace(x=np.random.default_rng(0).normal(size=(*SHAPE, *shape))), beside_core(construct))
