"""Simulated models with several modes of different shapes and masses."""

from functools import partial

import numpy as np
import pymc as pm
from scipy.special import logsumexp

from benchmarks.exact.densities import LOG_2PI, half_normal_prior
from benchmarks.exact.grids import multiples, refine
from benchmarks.exact.mixture import ConjugateMixture
from benchmarks.models.case import Case


def unequal_mixture() -> Case:
    """Twenty points in the plane, from three clusters that differ in size and width. The labels are not ordered."""
    rng = np.random.default_rng(26)
    cluster = np.repeat([0, 1, 2], [9, 7, 4])
    y = rng.normal(np.array([[-1.5, 0], [1.5, 1], [1, -2]])[cluster], np.array([0.4, 1.1, 0.6])[cluster, None])
    prior = ConjugateMixture(concentration=2, shape=2, scale=0.5, count=0.1)

    with pm.Model() as model:
        weights = pm.Dirichlet("weights", np.full(3, prior.concentration))
        variance = pm.InverseGamma("variance", prior.shape, prior.scale, shape=3)
        mu = pm.Normal("mu", 0, pm.math.sqrt(variance[:, None] / prior.count), shape=(3, 2))
        pm.Mixture("y", weights, pm.MvNormal.dist(mu, cov=variance[:, None, None] * np.eye(2)), observed=y)

    return Case(model, partial(prior.log_marginal_likelihood, y))


def frequency_search() -> Case:
    """A faint signal with one overtone, seen at night by four instruments. Each peak has an alias."""
    rng = np.random.default_rng(27)
    n_points, n_instruments, lowest, highest = 40, 4, 0.02, 1.0
    time = rng.integers(-20, 21, n_points) + rng.normal(0, 0.08, n_points)
    instrument = np.arange(n_points) % n_instruments
    y = rng.normal(rng.normal(0, 1, n_instruments)[instrument] + 0.9 * np.sin(2 * np.pi * 0.23 * time + 1), 1)
    angle = 2 * np.pi * np.outer(time, [1, 2])
    amplitude_sd = np.array([1, 0.5])

    with pm.Model() as model:
        phase = pm.Uniform("frequency", lowest, highest) * angle
        sine, cosine = (pm.Normal(name, 0, amplitude_sd) for name in ("sine", "cosine"))
        offset = pm.Normal("offset", 0, 2, shape=n_instruments)
        mean = offset[instrument] + pm.math.sin(phase) @ sine + pm.math.cos(phase) @ cosine
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)

    offsets = 2 * np.eye(n_instruments)[instrument]

    def log_sum_over_sigma(frequency: float, step: float) -> float:
        waves = [amplitude_sd * wave(frequency * angle) for wave in (np.sin, np.cos)]
        # Along these axes the observations are independent, whatever sigma is.
        axes, singular_values, _ = np.linalg.svd(np.hstack([offsets, *waves]))
        log_sigma = multiples(step, -2, 2)
        variance = np.exp(2 * log_sigma)[:, None] + np.pad(singular_values**2, (0, n_points - len(singular_values)))
        likelihood = -0.5 * np.sum(LOG_2PI + np.log(variance) + (y @ axes) ** 2 / variance, axis=1)
        return np.logaddexp.reduce(likelihood + half_normal_prior(log_sigma, 2)) + np.log(step)

    def log_sum(step: float) -> float:
        n_frequencies = round(500 / step)  # the peaks are far narrower than the posterior of log sigma
        frequencies = lowest + (highest - lowest) * (np.arange(n_frequencies) + 0.5) / n_frequencies
        return logsumexp([log_sum_over_sigma(frequency, step) for frequency in frequencies]) - np.log(n_frequencies)

    return Case(model, partial(refine, log_sum, step=0.08))
