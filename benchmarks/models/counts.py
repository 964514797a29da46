"""Simulated small counts whose log rate varies smoothly in time or space."""

from functools import partial

import numpy as np
import pymc as pm
from scipy.special import logsumexp

from benchmarks.exact import latent_gaussian
from benchmarks.exact.densities import poisson
from benchmarks.exact.grids import half_normal_rule, multiples, normal_masses, random_walk_log_likelihood, refine
from benchmarks.models.case import Case


def poisson_random_walk() -> Case:
    """A hundred centred states, each of which its own count says little about."""
    rng = np.random.default_rng(23)
    y = rng.poisson(np.exp(0.7 + np.cumsum(rng.normal(0, 0.12, 100))))

    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma", 0.25)
        log_rate = pm.GaussianRandomWalk("log_rate", sigma=sigma, init_dist=pm.Normal.dist(0, 1), shape=len(y))
        pm.Poisson("y", pm.math.exp(log_rate), observed=y)

    def log_sum(step: float) -> float:
        states = multiples(step, -7, 5)
        initial, emissions = normal_masses(states, 0, 1), np.exp(poisson(y[:, None], states))
        scales, log_weights = half_normal_rule(step, 0.25)
        return logsumexp(log_weights + [random_walk_log_likelihood(states, initial, emissions, sd) for sd in scales])

    return Case(model, partial(refine, log_sum, step=0.02))


def disease_map() -> Case:
    """A non-centred Besag-York-Mollie model of a 6 x 6 grid. The data fix the sum of its two variances at best.

    The exact value is that of the normalised prior, whose constant pm.ICAR leaves out.
    """
    rng = np.random.default_rng(24)
    side, zero_sum_stdev = 6, 0.01
    n_areas = side**2
    row, column = np.divmod(np.arange(n_areas), side)
    adjacency = (np.abs(row[:, None] - row) + np.abs(column[:, None] - column) == 1).astype(int)
    # pm.ICAR makes the field proper by giving its sum a narrow normal density.
    precision = np.diag(adjacency.sum(axis=1)) - adjacency + (zero_sum_stdev * n_areas) ** -2
    covariance = np.linalg.inv(precision)
    expected = rng.uniform(2, 8, n_areas)
    field = np.linalg.cholesky(covariance) @ rng.normal(size=n_areas)
    y = rng.poisson(expected * np.exp(0.5 * field + rng.normal(0, 0.2, n_areas)))

    with pm.Model() as model:
        spatial = pm.HalfNormal("spatial_sd", 0.5) * pm.ICAR("spatial_z", W=adjacency, zero_sum_stdev=zero_sum_stdev)
        local = pm.HalfNormal("local_sd", 0.5) * pm.Normal("local_z", shape=n_areas)
        pm.Poisson("y", expected * pm.math.exp(pm.Normal("intercept", 0, 1) + spatial + local), observed=y)

    # The intercept lies along an eigenvector of the field, so these axes make the log risks independent.
    spectrum, axes = np.linalg.eigh(covariance)
    intercept_variance = axes.sum(axis=0) ** 2

    def root(spatial_sd: float, local_sd: float) -> np.ndarray:
        return axes * np.sqrt(intercept_variance + spatial_sd**2 * spectrum + local_sd**2)

    def log_likelihood(log_risk: np.ndarray) -> np.ndarray:
        return poisson(y, np.log(expected) + log_risk)

    exact = partial(
        latent_gaussian.log_marginal_likelihood, root, log_likelihood, prior_sd=0.5, step=0.06, n_points=2**18
    )
    return Case(model, exact)
