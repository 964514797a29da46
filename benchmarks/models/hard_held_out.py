"""Far from Gaussian models on which no setting was tuned. Tune on them and they no longer test generalisation."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import betaln, expit, gammaln, log_expit, log_ndtr, logsumexp

from benchmarks.exact.densities import gamma_prior, half_normal_prior, normal, uniform_prior
from benchmarks.exact.grids import multiples, refine
from benchmarks.exact.importance import log_integral_by_sampling
from benchmarks.models.case import Case


def hidden_autoregression() -> Case:
    """A weak series under noise. Where it has little memory, its variance and the noise's cannot be told apart."""
    rng = np.random.default_rng(131)
    n_steps = 40
    y = rng.normal(np.convolve(rng.normal(0, 0.5, n_steps), 0.6 ** np.arange(n_steps))[:n_steps], 0.6)

    with pm.Model() as model:
        rho, drive = pm.Uniform("rho", -1, 1), pm.HalfNormal("drive", 1)
        state = pm.AR("state", pt.stack([rho]), sigma=drive, init_dist=pm.Normal.dist(0, 1), shape=n_steps)
        pm.Normal("y", state, pm.Gamma("noise", 3, 5), observed=y)

    def collapsed(logit_rho: np.ndarray, log_drive: np.ndarray, log_noise: np.ndarray) -> np.ndarray:
        rho, (drive, noise) = 2 * expit(logit_rho) - 1, np.exp([2 * log_drive, 2 * log_noise])
        total = uniform_prior(logit_rho) + half_normal_prior(log_drive, 1) + gamma_prior(log_noise, 3, 5)
        mean, variance = 0.0, 1.0
        for value in y:
            total += normal(value, mean, np.sqrt(variance + noise))
            gain = variance / (variance + noise)
            mean, variance = rho * (mean + gain * (value - mean)), rho**2 * gain * noise + drive
        return total

    return Case(model, partial(log_integral_by_sampling, collapsed, [1, -0.7, -0.5], n_batches=256))


def repeat_purchases() -> Case:
    """Fifty customers wait a geometric time, each with a chance of their own. One wait says little of its spread."""
    rng = np.random.default_rng(132)
    y = rng.geometric(rng.beta(2, 4, 50))

    with pm.Model() as model:
        mean, total = pm.Uniform("mean"), pm.Gamma("total", 2, 0.2)
        pm.Geometric("y", pm.Beta("chance", mean * total, (1 - mean) * total, shape=len(y)), observed=y)

    def collapsed(logit_mean: np.ndarray, log_total: np.ndarray) -> np.ndarray:
        a, b = np.exp(log_total) * expit([logit_mean, -logit_mean])
        likelihood = (betaln(a + 1, b + y[:, None] - 1) - betaln(a, b)).sum(axis=0)
        return likelihood + uniform_prior(logit_mean) + gamma_prior(log_total, 2, 0.2)

    return Case(model, partial(log_integral_by_sampling, collapsed, [-0.7, 2], n_batches=16))


def two_regimes() -> Case:
    """A hidden Markov chain between two means, summed by the forward algorithm."""
    rng = np.random.default_rng(133)
    y = rng.normal(np.where(np.cumsum(rng.random(24) < 0.2) % 2, 0.9, -0.9))

    def log_likelihood(emitted, stay, xp):
        """`emitted` has the densities of each step under the first mean, and under the second."""
        first, total = 0.5, 0.0
        for step in range(len(y)):
            one, other = first * emitted[0][step], (1 - first) * emitted[1][step]
            first, total = (stay * one + (1 - stay) * other) / (one + other), total + xp.log(one + other)
        return total

    with pm.Model() as model:
        emitted = pt.exp(pm.logp(pm.Normal.dist(pm.Normal("means", 0, 1.5, shape=2)[:, None]), y))
        pm.Potential("y", log_likelihood(emitted, pm.Beta("stay", 4, 1), pt))

    def log_sum(step: float) -> float:
        means, logit = multiples(step, -8, 8), multiples(2 * step, -6, 16)
        emitted, mass = np.exp(normal(y[:, None], means, 1)), normal(means, 0, 1.5) + np.log(step)
        stay_mass = np.log(8 * step) + 4 * log_expit(logit) + log_expit(-logit)
        likelihood = log_likelihood([emitted[:, :, None, None], emitted[:, :, None]], expit(logit), np)
        return logsumexp(likelihood + mass[:, None, None] + mass[:, None] + stay_mass)

    return Case(model, partial(refine, log_sum, step=0.2))


def detection_limit() -> Case:
    """Log-normal concentrations that fall with distance. Two in three are below the limit, and are imputed."""
    rng = np.random.default_rng(134)
    distance = rng.uniform(-1, 1, 36)
    y = rng.normal(-0.5 - 0.8 * distance, 0.8)
    seen = y > 0

    with pm.Model() as model:
        mean = pm.Normal("intercept", 0, 2) + pm.Normal("slope", 0, 2) * distance
        sigma = pm.HalfNormal("sigma", 2)
        depth = pm.Exponential("depth", 1, shape=len(y[~seen]))
        values = pt.set_subtensor(pt.as_tensor(y)[np.flatnonzero(~seen)], -depth)
        pm.Potential("y", pm.logp(pm.Normal.dist(mean, sigma), values).sum() + depth.sum())  # the prior cancels

    def collapsed(intercept: np.ndarray, slope: np.ndarray, log_sigma: np.ndarray) -> np.ndarray:
        mean, sigma = intercept + slope * distance[:, None], np.exp(log_sigma)
        likelihood = np.where(seen[:, None], normal(y[:, None], mean, sigma), log_ndtr(-mean / sigma)).sum(axis=0)
        return likelihood + normal(intercept, 0, 2) + normal(slope, 0, 2) + half_normal_prior(log_sigma, 2)

    return Case(model, partial(log_integral_by_sampling, collapsed, [-0.5, -0.8, -0.2], n_batches=16))


def unequal_variances() -> Case:
    """Twenty laboratories measure one quantity three times, each with a precision of its own."""
    rng = np.random.default_rng(135)
    y = rng.normal(1, rng.gamma(2, 0.5, (20, 1)) ** -0.5, (20, 3))

    with pm.Model() as model:
        shape = pm.LogNormal("shape", 1, 1)
        variance = pm.InverseGamma("variance", shape, shape * pm.HalfNormal("typical", 2), shape=(len(y), 1))
        pm.Normal("y", pm.Normal("mu", 0, 3), pt.sqrt(variance), observed=y)

    def collapsed(mu: np.ndarray, log_shape: np.ndarray, log_typical: np.ndarray) -> np.ndarray:
        shape, log_scale = np.exp(log_shape), log_shape + log_typical
        rate = np.exp(log_scale) + ((y[..., None] - mu) ** 2).sum(axis=1) / 2
        each = shape * log_scale + gammaln(shape + 1.5) - gammaln(shape) - (shape + 1.5) * np.log(rate)
        prior = normal(mu, 0, 3) + normal(log_shape, 1, 1) + half_normal_prior(log_typical, 2)
        return each.sum(axis=0) + y.size * normal(0, 0, 1) + prior

    return Case(model, partial(log_integral_by_sampling, collapsed, [1, 1, 0], n_batches=16))
