import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.blocks import find_blocks
from tests.known import SHAPE, assert_right, compute, trace_of

OF_LOCAL = np.array([0, 1, 0, 2, 1, 2])


def blocks_of(log_factors):
    rng = np.random.default_rng(0)
    density = Density(lambda x, _: (log_factors(x).sum(1), x), False, log_factors=log_factors)
    return find_blocks(OF_LOCAL, np.arange(1, 7), Draws.of_chains(rng.normal(size=(1, 200, 7)), density), density, rng)


def separable(x):
    return np.c_[x[:, 0], x[:, 0] * x[:, 4] * x[:, 6], x[:, 1] * x[:, 3], x[:, 2] * x[:, 5], x[:, 1]]


def test_each_factor_goes_to_the_block_that_it_reads():
    assert list(blocks_of(separable).factor_adder.toarray().argmax(1)) == [3, 2, 0, 1, 0]


@pytest.mark.parametrize("joint", [lambda x: x[:, 1:].sum(1), lambda x: x[:, 1] * np.maximum(x[:, 2], 0)])
def test_factor_that_reads_two_blocks_rules_them_out(joint):
    assert blocks_of(lambda x: np.c_[separable(x), joint(x)]) is None


def test_many_skewed_locals():
    """The misfits of 200 logs of gamma variables would multiply in a joint sample."""
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.gamma(0.7, 1.5, 200))
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 0.7, pm.LogNormal("beta"), shape=200), observed=y)
    grid, step = np.linspace(-3, 2, 5001, retstep=True)
    joint = stats.norm.logpdf(grid) + stats.nbinom.logpmf(y[:, None], 0.7, special.expit(grid)).sum(0)
    beta = np.exp(rng.choice(grid, SHAPE, p=special.softmax(joint)))
    result = compute(trace_of(beta=beta, rate=rng.gamma(0.7 + y, 1 / (1 + beta[..., None]))), model)
    assert_right(result, special.logsumexp(joint) + np.log(step), 0.005)
    assert result.attrs["proposal"].startswith("integrated blocks")
