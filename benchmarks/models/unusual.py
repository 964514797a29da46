"""Posteriors with walls, simplexes and symmetries."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit, gammaln, log_expit, logsumexp

from benchmarks.exact.densities import LOG_2PI, gamma_prior, half_normal_prior, normal, uniform_prior
from benchmarks.exact.grids import multiples, refine
from benchmarks.exact.importance import log_integral_by_sampling
from benchmarks.models.case import Case


def zero_inflated_rates() -> Case:
    """Forty sites with few counts, whose zeros may come from a low rate or from absence."""
    rng = np.random.default_rng(121)
    y = rng.poisson(rng.gamma(3, 0.6, 40)) * (rng.random(40) < 0.7)

    with pm.Model() as model:
        shape, mean = pm.LogNormal("shape", 1, 1), pm.Gamma("mean", 2, 1)
        rate = pm.Gamma("rate", shape, shape / mean, shape=len(y))
        pm.ZeroInflatedPoisson("y", pm.Uniform("present"), rate, observed=y)

    def collapsed(log_shape: np.ndarray, log_mean: np.ndarray, logit_present: np.ndarray) -> np.ndarray:
        shape, count, odds = np.exp(log_shape), y[:, None], log_mean - log_shape
        ways = gammaln(count + shape) - gammaln(shape) - gammaln(count + 1)
        if_present = log_expit(logit_present) + ways + count * log_expit(odds) + shape * log_expit(-odds)
        likelihood = np.logaddexp(if_present, np.where(count, -np.inf, log_expit(-logit_present))).sum(axis=0)
        return likelihood + normal(log_shape, 1, 1) + gamma_prior(log_mean, 2, 1) + uniform_prior(logit_present)

    return Case(model, partial(log_integral_by_sampling, collapsed, [1, 0.5, 1], n_batches=32))


def shared_composition() -> Case:
    """Twelve small samples from three classes, each with shares of its own around common ones."""
    rng = np.random.default_rng(122)
    y = rng.multinomial(15, rng.dirichlet([6, 3, 1], 12))

    with pm.Model() as model:
        concentration = pm.LogNormal("total", 2, 1) * pm.Dirichlet("common", np.ones(3))
        pm.Multinomial("y", 15, pm.Dirichlet("shares", concentration, shape=y.shape), observed=y)

    def collapsed(log_total: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        logits = np.array([first, second, 0 * first])
        log_common, total, count = logits - logsumexp(logits, axis=0), np.exp(log_total), y[..., None]
        alpha = total * np.exp(log_common)
        by_class = (gammaln(count + alpha) - gammaln(alpha) - gammaln(count + 1)).sum(axis=(0, 1))
        by_sample = len(y) * (gammaln(16) + gammaln(total) - gammaln(total + 15))
        return by_class + by_sample + normal(log_total, 2, 1) + np.log(2) + log_common.sum(axis=0)

    return Case(model, partial(log_integral_by_sampling, collapsed, [2, 2, 1], n_batches=32))


def _linear_evidence(first: np.ndarray, second: np.ndarray, y: np.ndarray, prior_sd: float, sd: float) -> np.ndarray:
    """Log density of y on two columns with normal coefficients, for every pair of rows of `first` and `second`."""
    ridge, cross = (sd / prior_sd) ** 2, first @ second.T
    a, b = (first**2).sum(axis=1)[:, None] + ridge, (second**2).sum(axis=1) + ridge
    u, v, determinant = (first @ y)[:, None], second @ y, a * b - cross**2
    squares = y @ y - (b * u**2 - 2 * cross * u * v + a * v**2) / determinant
    return -(squares / sd**2 + np.log(determinant / ridge**2) + len(y) * (LOG_2PI + 2 * np.log(sd))) / 2


def two_decays() -> Case:
    """A sum of two exponentials, whose amplitudes grow apart where their rates meet."""
    rng = np.random.default_rng(123)
    time = np.linspace(0, 5, 30)
    y = rng.normal(2 * np.exp(-2 * time) + np.exp(-0.5 * time), 0.1)

    with pm.Model() as model:
        curves = pt.exp(-time[:, None] * pm.LogNormal("rate", 0, 1, shape=2))
        pm.Normal("y", curves @ pm.Normal("amplitude", 0, 2, shape=2), 0.1, observed=y)

    def log_sum(step: float) -> float:
        log_rate = multiples(step, -7, 7)
        curves, mass = np.exp(-np.outer(np.exp(log_rate), time)), normal(log_rate, 0, 1) + np.log(step)
        return logsumexp(_linear_evidence(curves, curves, y, 2, 0.1) + mass + mass[:, None])

    return Case(model, partial(refine, log_sum, step=0.02))


def small_network() -> Case:
    """Two tanh units, of which the data need little more than one."""
    rng = np.random.default_rng(124)
    x = np.linspace(-2, 2, 20)
    y = rng.normal(np.tanh(2 * x + 1) - 0.4 * np.tanh(x - 1), 0.3)

    with pm.Model() as model:
        hidden = pt.tanh(x[:, None] * pm.Normal("slope", 0, 1.5, shape=2) + pm.Normal("bias", 0, 1, shape=2))
        pm.Normal("y", hidden @ pm.Normal("weight", 0, 1, shape=2), 0.3, observed=y)

    def log_sum(step: float) -> float:
        slope, bias = (grid.ravel() for grid in np.meshgrid(multiples(step, -8, 8), multiples(step, -5.5, 5.5)))
        hidden = np.tanh(np.outer(slope, x) + bias[:, None])
        mass = normal(slope, 0, 1.5) + normal(bias, 0, 1) + 2 * np.log(step)
        return logsumexp(
            [
                logsumexp(_linear_evidence(hidden[rows], hidden, y, 1, 0.3) + mass + mass[rows, None])
                for rows in np.array_split(np.arange(len(mass)), 256)
            ]
        )

    return Case(model, partial(refine, log_sum, step=0.125))


def extreme_values() -> Case:
    """Twenty maxima from a generalised extreme value distribution, whose support ends where its parameters say."""
    rng = np.random.default_rng(125)
    y = 3 + ((-np.log(rng.random(20))) ** 0.3 - 1) / -0.3

    def log_density(value, location, scale, shape, xp=pt):
        inside = 1 + shape * (value - location) / scale
        log_t = -xp.log(xp.where(inside > 0, inside, 1)) / shape
        return xp.where(inside > 0, (shape + 1) * log_t - xp.exp(log_t) - xp.log(scale), -np.inf)

    with pm.Model() as model:
        location, scale = pm.Normal("location", 3, 2), pm.HalfNormal("scale", 3)
        shape = pm.Uniform("shape", -0.9, 0.5, initval=-0.01)
        pm.CustomDist("y", location, scale, shape, logp=log_density, observed=y)

    def collapsed(location: np.ndarray, log_scale: np.ndarray, logit_shape: np.ndarray) -> np.ndarray:
        likelihood = log_density(y[:, None], location, np.exp(log_scale), 1.4 * expit(logit_shape) - 0.9, np)
        prior = normal(location, 3, 2) + half_normal_prior(log_scale, 3) + uniform_prior(logit_shape)
        return likelihood.sum(axis=0) + prior

    return Case(model, partial(log_integral_by_sampling, collapsed, [3, 0, 0], n_batches=64))
