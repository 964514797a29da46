"""Simulated models that are sparse, curved or dense."""

import numpy as np
import pymc as pm

from benchmarks.exact.densities import half_cauchy_prior, half_normal_prior, normal
from benchmarks.exact.quadrature import LineRule
from benchmarks.models.case import Case


def horseshoe() -> Case:
    """Forty normal means, five of them far from zero."""
    rng = np.random.default_rng(11)
    y = rng.normal(np.concatenate([[6, -5, 4, -3.5, 3], np.zeros(35)]), 1)

    with pm.Model() as model:
        scale = pm.HalfCauchy("tau", 0.5) * pm.HalfCauchy("local_scale", 1, shape=len(y))
        pm.Normal("y", scale * pm.Normal("z", shape=len(y)), 1, observed=y)

    log_local_scale = np.linspace(-30, 30, 601)
    rule = LineRule(log_local_scale, half_cauchy_prior(log_local_scale, 1))

    def collapsed(log_tau: float) -> float:
        marginal_sd = np.hypot(1, np.exp(log_tau + rule.nodes))
        return half_cauchy_prior(log_tau, 0.5) + rule.total_log_mean(normal(y[:, None], 0, marginal_sd))

    return Case.by_quadrature(model, collapsed, start=[-1])


def banana() -> Case:
    """The data fix only offset + root^2, so the posterior lies along a parabola."""
    y = np.random.default_rng(12).normal(0, 1, 20)

    with pm.Model() as model:
        mean = pm.Normal("offset", 0, 1) + pm.Normal("root", 0, 1) ** 2
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)

    def log_joint(offset: float, root: float, log_sigma: float) -> float:
        prior = normal(offset, 0, 1) + normal(root, 0, 1) + half_normal_prior(log_sigma, 2)
        return prior + normal(y, offset + root**2, np.exp(log_sigma)).sum()

    return Case.by_quadrature(model, log_joint, start=[0, 0.1, 0])


def dense_regression() -> Case:
    """Ridge regression with 300 coefficients and an unknown penalty. The Hessian has no zeros."""
    rng = np.random.default_rng(13)
    n_rows, n_columns = 500, 300
    design = rng.normal(size=(n_rows, n_columns))
    design += 0.5 * np.roll(design, 1, axis=1)
    y = rng.normal(design @ rng.normal(0, 0.1, n_columns), 1)

    with pm.Model() as model:
        beta = pm.Normal("beta", 0, pm.HalfNormal("tau", 0.5), shape=n_columns)
        pm.Normal("y", design @ beta, pm.HalfNormal("sigma", 2), observed=y)

    # Along these axes the observations are independent, whatever tau and sigma are.
    spectrum, axes = np.linalg.eigh(design @ design.T)
    rotated = y @ axes

    def collapsed(log_tau: float, log_sigma: float) -> float:
        marginal_sd = np.sqrt(np.exp(2 * log_tau) * spectrum + np.exp(2 * log_sigma))
        prior = half_normal_prior(log_tau, 0.5) + half_normal_prior(log_sigma, 2)
        return prior + normal(rotated, 0, marginal_sd).sum()

    return Case.by_quadrature(model, collapsed, start=[-2.3, 0])
