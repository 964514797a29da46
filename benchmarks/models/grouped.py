"""Simulated models with effects for groups."""

import numpy as np
import pymc as pm
from scipy.special import gammaln

from benchmarks.exact.densities import correlation, half_normal_prior, normal, uniform_prior
from benchmarks.exact.gaussian import GroupedRegression, Regression, bivariate_covariance
from benchmarks.exact.quadrature import LineRule
from benchmarks.models.case import Case


def unbalanced_groups(rng: np.random.Generator, n_groups: int, mean_size: float) -> np.ndarray:
    """The group of each row. No group is empty."""
    return np.repeat(np.arange(n_groups), 1 + rng.poisson(mean_size - 1, n_groups))


def centred_effects() -> Case:
    return _varying_intercepts(seed=1, n_groups=60, mean_size=6, true_tau=0.7, centred=True)


def non_centred_effects() -> Case:
    """The groups differ so little that their scale piles up against zero."""
    return _varying_intercepts(seed=2, n_groups=40, mean_size=4, true_tau=0.25, centred=False)


def hierarchy(n_groups: int) -> Case:
    """A family for scaling, with n_groups + 3 parameters."""
    return _varying_intercepts(seed=3, n_groups=n_groups, mean_size=5, true_tau=0.6, centred=False)


def _varying_intercepts(seed: int, n_groups: int, mean_size: float, true_tau: float, centred: bool) -> Case:
    rng = np.random.default_rng(seed)
    group = unbalanced_groups(rng, n_groups, mean_size)
    y = rng.normal(rng.normal(1, true_tau, n_groups)[group], 1)

    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfNormal("tau", 1)
        effect = pm.Normal("effect", mu, tau, shape=n_groups) if centred else mu + tau * pm.Normal("z", shape=n_groups)
        pm.Normal("y", effect[group], pm.HalfNormal("sigma", 2), observed=y)

    regression = GroupedRegression(np.ones((len(y), 1)), y, group, mu_sd=5)

    def collapsed(log_tau: float, log_sigma: float) -> float:
        prior = half_normal_prior(log_tau, 1) + half_normal_prior(log_sigma, 2)
        return prior + regression.log_likelihood(np.exp([[2 * log_tau]]), np.exp(log_sigma))

    return Case.by_quadrature(model, collapsed, start=[-1, 0])


def correlated_slopes() -> Case:
    """Non-centred intercepts and slopes. The correlation is uniform, which is LKJ(1) in two dimensions."""
    rng = np.random.default_rng(4)
    n_groups = 50
    group = unbalanced_groups(rng, n_groups, 10)
    x = rng.normal(size=len(group))
    truth = rng.multivariate_normal([1, -0.5], bivariate_covariance(0.9, 0.7, 0.5), n_groups, method="cholesky")
    y = rng.normal(truth[group, 0] + truth[group, 1] * x, 0.8)

    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5, shape=2)
        rho = pm.Uniform("rho", -1, 1)
        z = pm.Normal("z", shape=(2, n_groups))
        intercept = mu[0] + pm.HalfNormal("intercept_sd", 1) * z[0]
        slope = mu[1] + pm.HalfNormal("slope_sd", 1) * (rho * z[0] + pm.math.sqrt(1 - rho**2) * z[1])
        pm.Normal("y", intercept[group] + slope[group] * x, pm.HalfNormal("sigma", 1), observed=y)

    regression = GroupedRegression(np.vander(x, 2, increasing=True), y, group, mu_sd=5)

    def collapsed(log_intercept_sd: float, log_slope_sd: float, logit_rho: float, log_sigma: float) -> float:
        log_scales = np.array([log_intercept_sd, log_slope_sd, log_sigma])
        covariance = bivariate_covariance(*np.exp(log_scales[:2]), correlation(logit_rho))
        prior = half_normal_prior(log_scales, 1).sum() + uniform_prior(logit_rho)
        return prior + regression.log_likelihood(covariance, np.exp(log_sigma))

    return Case.by_quadrature(model, collapsed, start=[-0.1, -0.4, 1, -0.2])


def nested_groups() -> Case:
    """Pupils in 75 classes in 15 schools."""
    rng = np.random.default_rng(5)
    classroom = unbalanced_groups(rng, 75, 6)
    return _two_factors(rng, first=classroom // 5, second=classroom)


def crossed_groups() -> Case:
    """Each of 50 subjects rates about 40% of 30 items."""
    rng = np.random.default_rng(6)
    subject, item = np.nonzero(rng.random((50, 30)) < 0.4)
    return _two_factors(rng, first=subject, second=item)


def _two_factors(rng: np.random.Generator, first: np.ndarray, second: np.ndarray) -> Case:
    n_first, n_second = int(first.max()) + 1, int(second.max()) + 1
    y = rng.normal(1 + rng.normal(0, 0.8, n_first)[first] + rng.normal(0, 0.6, n_second)[second], 1)

    with pm.Model() as model:
        first_effect = pm.HalfNormal("first_sd", 1) * pm.Normal("first_z", shape=n_first)
        second_effect = pm.HalfNormal("second_sd", 1) * pm.Normal("second_z", shape=n_second)
        mean = pm.Normal("mu", 0, 5) + first_effect[first] + second_effect[second]
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)

    regression = Regression(np.column_stack([np.ones(len(y)), np.eye(n_first)[first], np.eye(n_second)[second]]), y)

    def collapsed(log_first_sd: float, log_second_sd: float, log_sigma: float) -> float:
        prior = half_normal_prior(np.array([log_first_sd, log_second_sd, log_sigma]), 1).sum()
        prior_sd = np.repeat([5, np.exp(log_first_sd), np.exp(log_second_sd)], [1, n_first, n_second])
        return prior + regression.log_likelihood(prior_sd, np.exp(log_sigma))

    return Case.by_quadrature(model, collapsed, start=[-0.2, -0.5, 0])


def poisson_effects() -> Case:
    """Small counts, so that each group's effect is skewed given the rest."""
    rng = np.random.default_rng(7)
    n_groups = 80
    group = unbalanced_groups(rng, n_groups, 4)
    x = rng.normal(size=len(group))
    y = rng.poisson(np.exp(0.4 * x + rng.normal(0.2, 0.6, n_groups)[group]))

    with pm.Model() as model:
        effect = pm.Normal("mu", 0, 2) + pm.HalfNormal("tau", 1) * pm.Normal("z", shape=n_groups)
        pm.Poisson("y", pm.math.exp(effect[group] + pm.Normal("slope", 0, 1) * x), observed=y)

    rule = LineRule.standard_normal()
    totals, log_factorials = np.bincount(group, y), gammaln(y + 1).sum()

    def collapsed(mu: float, slope: float, log_tau: float) -> float:
        effect = mu + np.exp(log_tau) * rule.nodes
        exposure = np.bincount(group, np.exp(slope * x))
        by_group = np.outer(totals, effect) - np.outer(exposure, np.exp(effect))
        prior = normal(mu, 0, 2) + normal(slope, 0, 1) + half_normal_prior(log_tau, 1)
        return prior + slope * (x @ y) - log_factorials + rule.total_log_mean(by_group)

    return Case.by_quadrature(model, collapsed, start=[0.2, 0.4, -0.5])
