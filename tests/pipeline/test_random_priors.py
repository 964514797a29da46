"""Random priors that touch no data, which must leave the marginal likelihood as it was."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import stats

import pymc_bridge as pb
from tests.known import CORE, SHAPE, beside_core, compute, core_trace

N = 40_000


def kernel(name, location, scale, **options):
    def logp(value, location, scale):
        return pt.switch(scale > 0, -pt.abs((value - location) / scale) - pt.log(scale), -np.inf)

    return pm.CustomDist(name, location, scale, logp=logp, **options)


def shifted(name, location, scale, **options):
    return pm.CustomDist(
        name, location, scale, dist=lambda m, s, size: m + pm.Logistic.dist(0, s, size=size), **options
    )


def truncated(name, location, scale, **options):
    return pm.Truncated(name, pm.Laplace.dist(location, scale), lower=location, **options)


# From a location and a scale to a variable, and to SciPy's law of it.
REAL = [
    (pm.Normal, stats.norm),
    (pm.Gumbel, stats.gumbel_r),
    (lambda name, m, s, **k: pm.StudentT(name, 5, mu=m, sigma=s, **k), lambda m, s: stats.t(5, m, s)),
    (kernel, stats.laplace),
    (shifted, stats.logistic),
]
BOUNDED = [
    (lambda name, m, s, **k: pm.HalfStudentT(name, 4, sigma=s, **k), lambda m, s: stats.foldnorm(0, 0, s)),
    (lambda name, m, s, **k: pm.Gamma(name, 3, s, **k), lambda m, s: stats.gamma(3, 0, 1 / s)),
    (lambda name, m, s, **k: pm.Uniform(name, m, m + s, **k), stats.uniform),
    (lambda name, m, s, **k: pm.Triangular(name, m - s, m + s, m, **k), lambda m, s: stats.triang(0.5, m - s, 2 * s)),
    (lambda name, m, s, **k: pm.Wald(name, s, 6.0, **k), lambda m, s: stats.invgauss(s / 6, 0, 6)),
    (truncated, stats.expon),
]
# Each transform, and the draws that it keeps.
CUTS = [
    (transforms.log, lambda x: (x > 0).all(1)),
    (transforms.Interval(-3, 12), lambda x: ((x > -3) & (x < 12)).all(1)),
    (transforms.ordered, lambda x: x[:, 0] < x[:, 1]),
]
LINKS = [lambda x: x, lambda x: 1 + x / 4, lambda x: 1 + abs(x), lambda x: 1 + 2 / (1 + x**2)]


def random_prior(rng):
    """Adds two or three variables to the model, and returns draws of them. NaN marks a draw that was cut off."""

    def choose(options):
        return options[rng.integers(len(options))]

    def parameter(constants):
        if not draws or rng.random() < 0.5:
            return (choose(constants),) * 2
        name, link = choose(list(draws)), choose(LINKS)
        return link(variables[name][0]), link(draws[name][:, :1])

    variables, draws = {}, {}
    for name in "abc"[: rng.integers(2, 4)]:
        (m, m_draws), (s, s_draws) = parameter([0, 1, 0.5, -0.3]), parameter([1, 2, 12, 20, 0.7, 2.5])
        is_real = rng.random() < 0.6
        build, law = choose(REAL if is_real else BOUNDED)
        transform, keeps = choose(CUTS) if is_real and rng.random() < 0.4 else (None, lambda x: x[:, 0] < np.inf)
        size = 2 if transform is transforms.ordered else 1
        variables[name] = build(name, m, s, shape=size, **({"transform": transform} if transform else {}))
        valid = np.isfinite(m_draws) & (np.asarray(s_draws) > 0) & np.ones((N, 1), bool)
        x = law(np.where(valid, m_draws, 0), np.where(valid, s_draws, 1)).rvs((N, size), random_state=rng)
        draws[name] = np.where(valid & keeps(x)[:, None], x, np.nan)
    return draws


# The last divides zero by a vector, which one PyTensor never finishes rewriting.
@pytest.mark.parametrize("seed", [*range(6), 124])
def test_prior_without_data_changes_nothing(seed):
    draws = {}
    model = beside_core(lambda: draws.update(random_prior(np.random.default_rng(seed))))
    kept = np.flatnonzero(np.isfinite(np.hstack(list(draws.values()))).all(1))
    rows = np.resize(kept, SHAPE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pb.BridgeWarning)  # tilted hyperpriors, and draws that are only near the prior
        result = compute(core_trace(**{name: x[rows] for name, x in draws.items()}), model)
    assert result.reliable
    assert abs(result.log_marginal_likelihood - CORE) < 4 * result.mcse
    assert result.mcse < 0.01 or "Target missed" in result.attrs["messages"]
