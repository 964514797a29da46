"""Discrete parameters, against sums by brute force."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_bridge as pb
from tests import known
from tests.known import CORE, SHAPE, assert_right, beside_core, compute, core_trace, trace_of

RNG = np.random.default_rng(0)
Y, DESIGN, PAIRS = RNG.normal(size=4), RNG.normal(size=(4, 4)), np.array([0, 0, 1, 1])
MEANS = RNG.normal(size=(3, 4))
# From a scalar in 0..2 and four indicators to the means of Y, in NumPy or in PyTensor.
MEAN_OF = {
    "elementwise": lambda m, k, z: 2 * z - 1,
    "indexed": lambda m, k, z: m.asarray(MEANS)[z, np.arange(4)],
    "two levels": lambda m, k, z: m.asarray(MEANS)[k] * z,
    "gathered": lambda m, k, z: z[PAIRS] + z[PAIRS + 2] * k,
    "coupled": lambda m, k, z: DESIGN @ z,
    "by rows": lambda m, k, z: m.stack([z.reshape((2, 2)).sum(1)] * 2).ravel(),
    "chain": lambda m, k, z: m.concatenate([z[:1], z[1:] - z[:-1]]),
    "ragged": lambda m, k, z: m.asarray(MEANS[0])[: k + 1].sum() + z,
}


class Graphs:
    asarray, stack, concatenate = map(staticmethod, (pt.as_tensor, pt.stack, pt.concatenate))


@pytest.mark.parametrize("name", MEAN_OF)
def test_model_of_discrete_parameters_alone_is_summed_exactly(name):
    p = np.array([0.2, 0.3, 0.5])
    with pm.Model() as model:
        k, z = pm.Categorical("k", p), pm.Bernoulli("z", 0.3, shape=4)
        pm.Normal("y", MEAN_OF[name](Graphs, k, z) + k / 4, 1, observed=Y)
    joint = [
        [
            np.log(p[k])
            + (stats.bernoulli.logpmf(z, 0.3) + stats.norm.logpdf(Y, MEAN_OF[name](np, k, z) + k / 4)).sum()
            for z in map(np.array, product([0, 1], repeat=4))
        ]
        for k in range(3)
    ]
    result = compute(trace_of(k=np.zeros(SHAPE, int), z=np.zeros((*SHAPE, 4), int)), model)
    assert result.log_marginal_likelihood == pytest.approx(special.logsumexp(joint), abs=1e-6)
    np.testing.assert_allclose(result.state_probability, special.softmax(joint).sum(1), atol=1e-6)


def test_many_independent_labels():
    rng = np.random.default_rng(0)
    y, grid = rng.normal(2 * (rng.random(300) < 0.4)), np.linspace(-1, 5, 6001)
    log_p = stats.norm.logpdf(grid, 2) + np.log(0.6 * stats.norm.pdf(y) + 0.4 * stats.norm.pdf(y, grid[:, None])).sum(1)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 2) * pm.Bernoulli("z", 0.4, shape=300), 1, observed=y)
    idata = trace_of(mu=rng.choice(grid, SHAPE, p=special.softmax(log_p)), z=np.zeros((*SHAPE, 300), int))
    assert_right(compute(idata, model), special.logsumexp(log_p) + np.log(0.001))


@pytest.mark.parametrize("stuck_at", [0, 1])
@pytest.mark.filterwarnings("ignore:Poor draws", "ignore:Unvisited modes", "ignore:Several modes")
def test_index_that_the_chains_never_changed(stuck_at):
    y, rng = np.array([0.15, -0.1, 0.12]), np.random.default_rng(0)
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("on", 0.99) * pm.Normal("effect", 0, 1, shape=3), 0.05, observed=y)
    joint = np.log([0.01, 0.99]) + stats.norm.logpdf(y, 0, np.hypot(0.05, [[0], [1]])).sum(1)
    effect = rng.normal(*[(0, 1), (y / 1.0025, 401**-0.5)][stuck_at], (*SHAPE, 3))
    result = compute(trace_of(on=np.full(SHAPE, stuck_at), effect=effect), model)
    assert_right(result, special.logsumexp(joint))
    assert (np.abs(result.state_probability - special.softmax(joint)) < 4 * result.state_mcse).all()
    assert f"on = 1: {float(result.state_probability[1]):.3g}" in pb.summary(result)


def test_change_point_whose_rare_states_form_long_arms():
    """An early or late change leaves one rate near its wide prior."""
    rng = np.random.default_rng(0)
    y = rng.poisson(np.repeat([4.0, 2.0], 20))
    with pm.Model() as model:
        rates, change = pm.Exponential("rates", 0.2, shape=2), pm.DiscreteUniform("change", 0, 40)
        pm.Poisson("y", pt.switch(np.arange(40) < change, rates[0], rates[1]), observed=y)
    counts, lengths = np.r_[0, y.cumsum()], np.arange(41)
    shape, rate = 1 + np.c_[counts, y.sum() - counts], 0.2 + np.c_[lengths, 40 - lengths]
    joint = (special.gammaln(shape) + np.log(0.2) - shape * np.log(rate)).sum(1) - special.gammaln(y + 1).sum()
    drawn = rng.choice(41, SHAPE, p=special.softmax(joint))
    result = compute(trace_of(change=drawn, rates=rng.gamma(shape[drawn], 1 / rate[drawn])), model)
    assert_right(result, special.logsumexp(joint) - np.log(41), largest_mcse=0.005)


def test_coupled_indicators_get_a_component_for_each_state():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(30, 3))
    y = rng.normal(design @ [0.8, 0.3, 0])
    with pm.Model() as model:
        pm.Normal("y", design @ (pm.Bernoulli("keep", 0.5, shape=3) * pm.Normal("slab", shape=3)), 1, observed=y)
    states = np.array(list(product([0, 1], repeat=3)))
    kept = design * states[:, None]
    joint = [stats.multivariate_normal.logpdf(y, cov=x @ x.T + np.eye(30)) - np.log(8) for x in kept]
    covariances = np.linalg.inv(kept.mT @ kept + np.eye(3))
    drawn = rng.choice(8, SHAPE, p=special.softmax(joint))
    noise = np.linalg.cholesky(covariances)[drawn] @ rng.normal(size=(*SHAPE, 3, 1))
    slab = (covariances @ kept.mT @ y)[drawn] + noise[..., 0]
    result = compute(trace_of(keep=states[drawn], slab=slab), model)
    assert result.attrs["proposal"] == "discrete states"
    assert_right(result, special.logsumexp(joint), largest_mcse=0.003)


def test_unbounded_count_whose_draws_fall_short():
    """Thinning a Poisson count leaves one."""
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", 200), 0.05, observed=12)
    result = compute(trace_of(n=np.random.default_rng(0).integers(195, 200, SHAPE)), model)
    assert abs(result.log_marginal_likelihood - stats.poisson.logpmf(12, 10)) <= result.mcse + 1e-7 < 1e-4
    mean = result.state_probability @ result.state_value
    assert mean == pytest.approx(12 + 190, abs=0.05)


def test_support_that_depends_on_another_discrete_variable():
    with beside_core(lambda: None) as model:
        n = pm.DiscreteUniform("n", 1, 6)
        pm.Normal("seen", pm.DiscreteUniform("k", 0, n), 1, observed=2.4)
    exact = np.log(np.mean([stats.norm.pdf(2.4, range(n + 1)).mean() for n in range(1, 7)]))
    assert_right(compute(core_trace(n=np.full(SHAPE, 3), k=np.full(SHAPE, 2)), model), CORE + exact)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_imputed_counts_from_the_default_samplers():
    with pm.Model() as model:
        pm.Poisson("y", pm.Exponential("rate", 1), observed=np.ma.masked_less([3, -1, 2], 0))
        idata = pm.sample(300, tune=300, chains=2, cores=1, random_seed=1, progressbar=False)
    assert_right(compute(idata, model), special.gammaln(6) - 6 * np.log(3) - np.log(12))


def test_invalid_discrete_parent_cuts_the_prior():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.DiscreteUniform("k", 0, 6) / 4, observed=1)
    with pytest.warns(pb.BridgeWarning, match="Tilted"):
        assert compute(trace_of(k=np.full(SHAPE, 2)), model).log_marginal_likelihood == pytest.approx(np.log(0.5))


@pytest.mark.filterwarnings("ignore:Tilted")
def test_endless_count_under_a_cut_is_refused_with_a_remedy_that_works():
    idata = trace_of(n=np.full(SHAPE, 2))
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Poisson("n", 2) / 4, observed=1)
    with pytest.raises(pb.BridgeError, match=r"Bound that with pm\.Truncated"):
        compute(idata, model)
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Truncated("n", pm.Poisson.dist(2), upper=12) / 4, observed=1)
    exact = np.log(np.average(np.arange(5) / 4, weights=stats.poisson.pmf(range(5), 2)))
    assert compute(idata, model).log_marginal_likelihood == pytest.approx(exact, abs=1e-6)


@pytest.mark.filterwarnings("ignore:Poor draws", "ignore:Several modes")
def test_too_many_coupled_states_are_refused_with_a_remedy_that_works():
    x = np.eye(20)[:1]
    with pm.Model() as model:
        pm.Normal("y", x @ (pm.Bernoulli("keep", 0.5, shape=20) * pm.Normal("slab", shape=20)), 1, observed=[0.7])
    draws = np.random.default_rng(0).normal(size=(*SHAPE, 20))
    with pytest.raises(pb.BridgeError, match=r"\['keep'\] have about 10\^6.0 states.*NormalMixture"):
        compute(trace_of(keep=np.ones((*SHAPE, 20), int), slab=draws), model)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.NormalMixture("beta", [0.5, 0.5], [0, 0], sigma=[0.3, 1], shape=20), 1, observed=[0.7])
    assert_right(compute(known.sample(model), model), np.log(stats.norm.pdf(0.7, 0, np.hypot(1, [0.3, 1])).mean()))
