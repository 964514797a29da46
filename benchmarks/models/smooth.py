"""Simulated models with a latent series or curve."""

import numpy as np
import pymc as pm
from scipy.interpolate import BSpline
from scipy.signal import lfilter

from benchmarks.exact.densities import correlation, gamma_prior, half_normal_prior, uniform_prior
from benchmarks.exact.gaussian import Regression, kalman_log_likelihood, zero_mean_log_density
from benchmarks.models.case import Case


def latent_autoregression() -> Case:
    """Centred AR(1) states, observed with noise."""
    rng = np.random.default_rng(8)
    n_steps, initial_sd = 200, 2.0
    y = rng.normal(lfilter([1], [1, -0.85], rng.normal(0, 0.6, n_steps)), 0.7)

    with pm.Model() as model:
        state = pm.AR(
            "state",
            rho=pm.Uniform("rho", -1, 1)[None],
            sigma=pm.Gamma("innovation_sd", 4, 6),
            init_dist=pm.Normal.dist(0, initial_sd),
            ar_order=1,
            shape=n_steps,
        )
        pm.Normal("y", state, pm.Gamma("sigma", 4, 6), observed=y)

    def collapsed(logit_rho: float, log_innovation_sd: float, log_sigma: float) -> float:
        log_scales = np.array([log_innovation_sd, log_sigma])
        prior = uniform_prior(logit_rho) + gamma_prior(log_scales, 4, 6).sum()
        return prior + kalman_log_likelihood(y, correlation(logit_rho), *np.exp(log_scales), initial_sd)

    return Case.by_quadrature(model, collapsed, start=[2, -0.5, -0.4])


def latent_gaussian_process() -> Case:
    """Whitened function values, all coupled to each other and to the kernel's parameters."""
    rng = np.random.default_rng(9)
    n_points, jitter = 25, 1e-6
    x = np.sort(rng.uniform(0, 10, n_points))
    y = rng.normal(np.sin(x), 0.6)

    with pm.Model() as model:
        kernel = pm.Gamma("amplitude", 4, 4) ** 2 * pm.gp.cov.Matern32(1, ls=pm.Gamma("length", 6, 3))
        curve = pm.gp.Latent(cov_func=kernel).prior("curve", x[:, None], jitter=jitter)
        pm.Normal("y", curve, pm.Gamma("sigma", 10, 16), observed=y)

    distance = np.abs(x[:, None] - x)

    def collapsed(log_amplitude: float, log_length: float, log_sigma: float) -> float:
        scaled = np.sqrt(3) * distance / np.exp(log_length)
        signal = np.exp(2 * log_amplitude - scaled) * (1 + scaled)
        noise = (np.exp(2 * log_sigma) + jitter) * np.eye(n_points)
        prior = gamma_prior(log_amplitude, 4, 4) + gamma_prior(log_length, 6, 3) + gamma_prior(log_sigma, 10, 16)
        return prior + zero_mean_log_density(y, signal + noise)

    return Case.by_quadrature(model, collapsed, start=[0, 0.7, -0.5])


def penalised_spline() -> Case:
    """Cubic B-splines with a second-difference penalty, as a mixed model: a line plus shrunken wiggles."""
    rng = np.random.default_rng(10)
    n_basis = 25
    x = rng.uniform(0, 1, 150)
    y = rng.normal(np.sin(8 * x) + x, 0.5)
    basis = BSpline.design_matrix(x, np.arange(-3, n_basis + 1) / (n_basis - 3), 3).toarray()
    _, roughness, directions = np.linalg.svd(np.diff(np.eye(n_basis), 2, axis=0), full_matrices=False)
    line, wiggles = np.vander(x - 0.5, 2), basis @ directions.T / roughness

    with pm.Model() as model:
        weights = pm.HalfNormal("tau", 0.5) * pm.Normal("z", shape=n_basis - 2)
        mean = line @ pm.Normal("beta", 0, 5, shape=2) + wiggles @ weights
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)

    regression = Regression(np.hstack([line, wiggles]), y)

    def collapsed(log_tau: float, log_sigma: float) -> float:
        prior = half_normal_prior(log_tau, 0.5) + half_normal_prior(log_sigma, 1)
        prior_sd = np.repeat([5, np.exp(log_tau)], [2, n_basis - 2])
        return prior + regression.log_likelihood(prior_sd, np.exp(log_sigma))

    return Case.by_quadrature(model, collapsed, start=[-1.5, -0.7])
