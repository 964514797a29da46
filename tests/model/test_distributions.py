"""Every distribution that the installed PyMC exports is normalised, corrected or refused."""

import inspect
from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import pymc_bridge as pb
from pymc_bridge.model.audit import audit
from pymc_bridge.model.constants import missing_constants
from pymc_bridge.model.snapshot import Snapshot, interpreting
from tests import known
from tests.known import CORE, assert_right, beside_core, compute

COV = np.array([[2.0, 0.6], [0.6, 1.0]])
PATH = np.eye(4, k=1, dtype=int) + np.eye(4, k=-1, dtype=int)
START = {"init_dist": pm.Normal.dist(0, 2), "steps": 2}
VECTOR_START = {"init_dist": pm.MvNormal.dist([0, 0], COV), "steps": 1}

SCALARS = {
    "AsymmetricLaplace": {"kappa": 1.5, "mu": 1, "b": 2},
    "Beta": {"alpha": 3, "beta": 2},
    "Cauchy": {"alpha": 1, "beta": 2},
    "ChiSquared": {"nu": 5},
    "ExGaussian": {"mu": 1, "sigma": 2, "nu": 1.5},
    "Exponential": {"lam": 2},
    "Gamma": {"alpha": 3, "beta": 2},
    "Gumbel": {"mu": 1, "beta": 2},
    "HalfCauchy": {"beta": 2},
    "HalfNormal": {"sigma": 2},
    "HalfStudentT": {"nu": 5, "sigma": 2},
    "Interpolated": {"x_points": np.arange(4.0), "pdf_points": np.array([1.0, 3, 2, 1])},
    "InverseGamma": {"alpha": 3, "beta": 2},
    "Kumaraswamy": {"a": 3, "b": 2},
    "Laplace": {"mu": 1, "b": 2},
    "LogNormal": {"mu": 1, "sigma": 2},
    "Logistic": {"mu": 1, "s": 2},
    "Mixture": {"w": [0.3, 0.7], "comp_dists": pm.Gamma.dist([2, 3], 2)},
    "Moyal": {"mu": 1, "sigma": 2},
    "Normal": {"mu": 1, "sigma": 2},
    "NormalMixture": {"w": [0.3, 0.7], "mu": [0, 1], "sigma": [1, 2]},
    "Pareto": {"alpha": 3, "m": 2},
    "PolyaGamma": {"h": 2, "z": 1},
    "Rice": {"nu": 3, "sigma": 2},
    "SkewNormal": {"alpha": 2, "mu": 1, "sigma": 2},
    "SkewStudentT": {"a": 4, "b": 5, "mu": 1, "sigma": 2},
    "StudentT": {"nu": 5, "mu": 1, "sigma": 2},
    "Triangular": {"lower": -1, "c": 0, "upper": 3},
    "Truncated": {"dist": pm.Logistic.dist(), "lower": -1, "upper": 3},
    "TruncatedNormal": {"mu": 1, "sigma": 2, "lower": 0},
    "Uniform": {"lower": -1, "upper": 3},
    "Wald": {"mu": 3, "lam": 2},
    "Weibull": {"alpha": 3, "beta": 2},
}
# Each group shares a model, since compiling takes most of the time.
PRIORS = {
    "transformed": {
        "Dirichlet": {"a": [2, 3, 4]},
        "LogitNormal": {"mu": 1, "sigma": 2},
        "StickBreakingWeights": {"alpha": 2, "K": 2},
        "VonMises": {"mu": 3, "kappa": 2},
    },
    "vectors": {
        "CAR": {"mu": np.zeros(4), "W": PATH, "alpha": 0.5, "tau": 2.0},
        "KroneckerNormal": {"mu": np.zeros(4), "covs": [COV, COV]},
        "MatrixNormal": {"mu": np.zeros((2, 2)), "rowcov": COV, "colcov": COV},
        "MvNormal": {"mu": [0, 1], "cov": COV},
        "MvStudentT": {"nu": 9, "mu": [0, 1], "scale": COV},
        "ZeroSumNormal": {"sigma": 2, "shape": (2, 3), "n_zerosum_axes": 2},
    },
    "series": {
        "AR": {"rho": [0.5], "sigma": 2, **START},
        "EulerMaruyama": {"dt": 0.5, "sde_fn": lambda x, a: (a * x, 2.0), "sde_pars": (-0.5,), **START},
        "GARCH11": {"omega": 1, "alpha_1": 0.1, "beta_1": 0.3, "initial_vol": 2, "steps": 2},
        "GaussianRandomWalk": {"sigma": 2, **START},
        "MvGaussianRandomWalk": {"mu": [0, 0], "cov": COV, **VECTOR_START},
        "MvStudentTRandomWalk": {"nu": 9, "mu": [0, 0], "scale": COV, **VECTOR_START},
        "RandomWalk": {"innovation_dist": pm.Logistic.dist(), **START},
    },
    "without a sampler": {
        "ICAR": {"W": PATH, "sigma": 2.0, "zero_sum_stdev": 0.1},
        "LKJCholeskyCov": {"n": 3, "eta": 2, "sd_dist": pm.Gamma.dist(9, 9, shape=3)},
    },
    "correlation": {"LKJCorr": {"n": 3, "eta": 2}},
    "wishart": {"Wishart": {"nu": 6, "V": COV}},
}
SAMPLED = {"without a sampler", "correlation", "wishart"}
COUNTS = {
    "Bernoulli": {"p": 0.3},
    "BetaBinomial": {"n": 5, "alpha": 2, "beta": 3},
    "Binomial": {"n": 5, "p": 0.3},
    "Categorical": {"p": [0.2, 0.3, 0.5]},
    "DiracDelta": {"c": 2},
    "DiscreteUniform": {"lower": 1, "upper": 4},
    "DiscreteWeibull": {"q": 0.7, "beta": 1.3},
    "Geometric": {"p": 0.4},
    "HurdleNegativeBinomial": {"psi": 0.6, "mu": 2, "alpha": 3},
    "HurdlePoisson": {"psi": 0.6, "mu": 2},
    "HyperGeometric": {"N": 12, "k": 5, "n": 4},
    "NegativeBinomial": {"mu": 2, "alpha": 3},
    "OrderedLogistic": {"eta": 0.3, "cutpoints": [-1, 1]},
    "OrderedProbit": {"eta": 0.3, "cutpoints": [-1, 1]},
    "Poisson": {"mu": 2},
    "ZeroInflatedBinomial": {"psi": 0.6, "n": 5, "p": 0.3},
    "ZeroInflatedNegativeBinomial": {"psi": 0.6, "mu": 2, "alpha": 3},
    "ZeroInflatedPoisson": {"psi": 0.6, "mu": 2},
}
COUNT_VECTORS = {
    "DirichletMultinomial": {"n": 4, "a": [1, 2, 3]},
    "Multinomial": {"n": 4, "p": [0.2, 0.3, 0.5]},
    "OrderedMultinomial": {"n": 4, "eta": 0.3, "cutpoints": [-1, 1]},
}
WITH_MASS_AT_ZERO = {
    "Censored": {"dist": pm.Normal.dist(1, 2), "lower": 0, "upper": None},
    "HurdleGamma": {"psi": 0.6, "alpha": 3, "beta": 2},
    "HurdleLogNormal": {"psi": 0.6, "mu": 0, "sigma": 0.5},
}
TESTED_ELSEWHERE = {"CustomDist", "Flat", "HalfFlat", "Simulator"}
ALIASES_AND_BASES = {"Continuous", "DensityDist", "Discrete", "Distribution", "Lognormal", "SymbolicRandomVariable"}


def test_no_distribution_is_left_out():
    exported = {name for name in pm.distributions.__all__ if inspect.isclass(getattr(pm, name))}
    swept = [SCALARS, *PRIORS.values(), COUNTS, COUNT_VECTORS, WITH_MASS_AT_ZERO, TESTED_ELSEWHERE, ALIASES_AND_BASES]
    assert exported.difference(*swept) == set()


@pytest.mark.parametrize("group", PRIORS)
def test_prior(group):
    model = beside_core(lambda: [getattr(pm, name)(name, **given) for name, given in PRIORS[group].items()])
    if group == "wishart" and model.rvs_to_transforms[model["Wishart"]] is None:
        draws = stats.wishart(6, COV).rvs(known.SHAPE, random_state=0)
        with pytest.raises(pb.BridgeError, match="'Wishart' has no transform"):
            compute(known.core_trace(Wishart=draws), model)
    elif group in SAMPLED:
        assert_right(compute(known.sample(model), model), CORE)
    else:  # without data the posterior is the prior, which PyMC can draw from without compiling
        with interpreting():
            draws = pm.draw(model.free_RVs[1:], 2000, random_seed=1)
        named = {name: x.reshape(*known.SHAPE, *x.shape[1:]) for name, x in zip(PRIORS[group], draws, strict=True)}
        assert_right(compute(known.core_trace(**named), model), CORE)


@pytest.mark.parametrize("name", SCALARS)
def test_scalar_prior_needs_no_correction(name):
    nodes = np.linspace(-14, 14, 8001)
    with pm.Model() as model:
        rv = getattr(pm, name)("x", **SCALARS[name])
    grid = np.sinh(nodes) if model.rvs_to_transforms[rv] is None else np.sinh(nodes / 4)
    snapshot = Snapshot(model)
    (log_density,) = snapshot.evaluate([model.logp()], {model.rvs_to_values[rv]: grid})
    assert integrate.simpson(np.nan_to_num(np.exp(log_density)), x=grid) == pytest.approx(1, abs=1e-5)
    assert audit(snapshot, None, ()).unproved == [rv] * (name in ("Truncated", "Wald"))
    assert not missing_constants(snapshot)


def likelihoods(name, given, values):
    with pm.Model() as model:
        getattr(pm, name)("y", **given, observed=values)
    return np.exp(Snapshot(model).evaluate(model.logp(sum=False))[0])


@pytest.mark.parametrize("name", COUNTS)
def test_likelihood_of_counts(name):
    assert np.nansum(likelihoods(name, COUNTS[name], np.arange(80))) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("name", COUNT_VECTORS)
def test_likelihood_of_count_vectors(name):
    outcomes = np.array([counts for counts in product(range(5), repeat=3) if sum(counts) == 4])
    assert likelihoods(name, COUNT_VECTORS[name], outcomes).sum() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("name", WITH_MASS_AT_ZERO)
def test_likelihood_with_a_mass_at_zero(name):
    grid = np.linspace(1e-9, 40, 20001)
    mass, *density = likelihoods(name, WITH_MASS_AT_ZERO[name], np.r_[0, grid])
    assert mass + integrate.simpson(density, x=grid) == pytest.approx(1, abs=1e-6)


def test_observed_car_gets_its_constant():
    y = np.array([[0.3, -1, 0.5, 2], [1, 0, 0.2, -0.4]])
    with pm.Model() as model:
        pm.CAR("y", **PRIORS["vectors"]["CAR"], observed=y[0])
        pm.CAR("z", **PRIORS["vectors"]["CAR"], observed=y[1])
    exact = stats.multivariate_normal(cov=np.linalg.inv(2 * np.diag(PATH.sum(0)) - PATH)).logpdf(y).sum()
    assert compute(None, model).log_marginal_likelihood == pytest.approx(exact, abs=1e-5)
