"""Models with closed-form marginal likelihoods, with independent draws of their exact posteriors."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from hypothesis import strategies as st
from scipy import special, stats

import pymc_bridge as pb
from pymc_bridge._compat import get_group, new_trace
from pymc_bridge.messages import Code, Message
from pymc_bridge.results.group import amended, message_records

SHAPE = (4, 500)
# The log density of 0.7 under a unit normal whose mean is a unit normal.
CORE = stats.norm.logpdf(0.7, 0, np.sqrt(2))


rngs = st.integers(0, 2**31).map(np.random.default_rng)


class Fit(NamedTuple):
    idata: Any
    model: Any
    exact: float


class Watched:
    """A failed job is run again here, so equal numbers alone would not show that the workers did it."""

    def __init__(self, executor):
        self.executor, self.futures = executor, []

    def submit(self, *job):
        self.futures.append(self.executor.submit(*job))
        return self.futures[-1]

    def did_the_work(self):
        return self.futures and not any(future.exception() for future in self.futures)


def trace_of(**draws):
    """A trace from (chain, draw, ...) arrays."""
    posterior = xr.Dataset(
        {name: (["chain", "draw", *(f"{name}_dim_{i}" for i in range(x.ndim - 2))], x) for name, x in draws.items()}
    )
    return new_trace({"posterior": posterior.assign_coords({d: range(n) for d, n in posterior.sizes.items()})})


def with_posterior(idata, change):
    return new_trace({"posterior": change(get_group(idata, "posterior"))})


def sample(model, **options):
    defaults = {"draws": 500, "tune": 500, "chains": 4, "cores": 1, "random_seed": 1, "progressbar": False}
    sampler = {} if "step" in options else {"nuts_sampler": "nutpie"}
    return pm.sample(model=model, compute_convergence_checks=False, **defaults | sampler | options)


def compute(idata, model, **options):
    return pb.compute_log_marginal(idata, model, extend_inferencedata=False, **{"random_seed": 1} | options)


def assert_right(result, exact, largest_mcse=0.01):
    assert result.reliable
    assert result.mcse < largest_mcse
    assert abs(result.log_marginal_likelihood - exact) < 4 * result.mcse


def beta_binomial(a=2.0, b=3.0, trials=10, hits=2, name="y"):
    with pm.Model() as model:
        pm.Binomial(name, trials, pm.Beta("p", a, b), observed=hits)
    draws = np.random.default_rng(0).beta(a + hits, b + trials - hits, SHAPE)
    return Fit(trace_of(p=draws), model, stats.betabinom.logpmf(hits, trials, a, b))


def dirichlet_multinomial():
    alpha, counts = np.array([1.0, 2, 0.7, 3]), np.array([4, 0, 7, 2])
    with pm.Model() as model:
        pm.Multinomial("y", counts.sum(), pm.Dirichlet("p", alpha), observed=counts)
    draws = np.random.default_rng(0).dirichlet(alpha + counts, SHAPE)
    return Fit(trace_of(p=draws), model, stats.dirichlet_multinomial.logpmf(counts, alpha, counts.sum()))


def regression(seed=0):
    """Normal-inverse-gamma, whose data are then multivariate t."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25, 3))
    y = x @ [1, -0.5, 0] + rng.normal(size=25)
    with pm.Model(coords={"term": ["a", "b", "c"]}) as model:
        sd = pm.InverseGamma("variance", 3, 2) ** 0.5
        pm.Normal("y", x @ pm.Normal("beta", 0, sd, dims="term"), sd, observed=y)
    rng, cov = np.random.default_rng(seed), np.linalg.inv(x.T @ x + np.eye(3))
    mean = cov @ x.T @ y
    variance = (2 + (y @ y - y @ x @ mean) / 2) / rng.gamma(3 + 25 / 2, size=SHAPE)
    beta = mean + np.sqrt(variance)[..., None] * rng.multivariate_normal(np.zeros(3), cov, SHAPE)
    named = lambda d: d.rename(beta_dim_0="term").assign_coords(term=["a", "b", "c"])  # noqa: E731
    exact = stats.multivariate_t(shape=2 / 3 * (np.eye(25) + x @ x.T), df=6).logpdf(y)
    return Fit(with_posterior(trace_of(variance=variance, beta=beta), named), model, exact)


def hierarchy(n_groups=12):
    """Centred effects. Their scale is integrated, and drawn, on a grid."""
    rng = np.random.default_rng(0)
    y = rng.normal(0, 1.5, n_groups)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", 0, pm.LogNormal("tau", 0, 0.5), shape=n_groups), 1, observed=y)
    grid, step = np.linspace(-4, 4, 40001, retstep=True)
    variance = 1 + np.exp(2 * grid)
    joint = stats.norm.logpdf(grid, 0, 0.5) - (y @ y / variance + n_groups * np.log(2 * np.pi * variance)) / 2
    tau = np.exp(rng.choice(grid, SHAPE, p=special.softmax(joint)))
    kept = (tau**2 / (1 + tau**2))[..., None]
    return Fit(
        trace_of(tau=tau, effect=rng.normal(kept * y, kept**0.5)), model, special.logsumexp(joint) + np.log(step)
    )


def normal_mean(y=(0.7,), prior_sd=1.0, name="y", seed=0):
    y = np.asarray(y, float)
    with pm.Model() as model:
        pm.Normal(name, pm.Normal("mu", 0, prior_sd), 1, observed=y)
    variance = 1 / (len(y) + prior_sd**-2)
    draws = np.random.default_rng(seed).normal(variance * y.sum(), variance**0.5, SHAPE)
    return Fit(trace_of(mu=draws), model, stats.multivariate_normal(cov=np.eye(len(y)) + prior_sd**2).logpdf(y))


def point_null(y=(0.7,), mean=0.0, name="y"):
    with pm.Model() as model:
        pm.Normal(name, mean, 1, observed=np.asarray(y, float))
    return Fit(None, model, stats.norm.logpdf(y, mean).sum())


def beside_core(construct):
    """A prior that touches no data leaves the marginal likelihood at CORE, if it integrates to one."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=0.7)
        construct()
    return model


def core_trace(**draws):
    return trace_of(mu=np.random.default_rng(9).normal(0.35, 0.5**0.5, SHAPE), **draws)


def made_up(value, mcse=0.01):
    """A result with given numbers, for tests of what is done with results."""
    return _TEMPLATE.assign(log_marginal_likelihood=float(value), mcse=float(mcse))


def unreliable():
    reason = Message(Code.poor_overlap, "made up.", "")
    return amended(made_up(0), {"reliable": False}, message_records([reason]))


_TEMPLATE = compute(None, point_null().model)
