"""Models that played no part in tuning. Tune on them and they no longer say how the estimator generalises."""

import numpy as np
import pymc as pm
from scipy.special import expit, gammaln, log_expit

from benchmarks.exact.densities import correlation, gamma_prior, half_normal_prior, normal, student_t, uniform_prior
from benchmarks.exact.gaussian import GroupedRegression, bivariate_covariance
from benchmarks.exact.quadrature import LineRule
from benchmarks.models.case import Case


def logistic_growth() -> Case:
    """A nonlinear curve whose plateau is only just reached."""
    rng = np.random.default_rng(101)
    age = np.linspace(0, 10, 40)
    y = rng.normal(10 * expit(0.7 * (age - 6)), 0.5)

    with pm.Model() as model:
        share = pm.math.sigmoid(pm.LogNormal("rate", 0, 1) * (age - pm.Normal("midpoint", 5, 3)))
        pm.Normal("y", pm.LogNormal("plateau", 2, 0.5) * share, pm.HalfNormal("sigma", 1), observed=y)

    def log_joint(log_plateau: float, log_rate: float, midpoint: float, log_sigma: float) -> float:
        curve = np.exp(log_plateau) * expit(np.exp(log_rate) * (age - midpoint))
        prior = normal(log_plateau, 2, 0.5) + normal(log_rate, 0, 1) + normal(midpoint, 5, 3)
        return prior + half_normal_prior(log_sigma, 1) + normal(y, curve, np.exp(log_sigma)).sum()

    return Case.by_quadrature(model, log_joint, start=[2.3, -0.4, 6, -0.7])


def binomial_effects() -> Case:
    """Overdispersed proportions from 36 plots, half of them treated."""
    rng = np.random.default_rng(102)
    n_plots = 36
    trials, treated = rng.integers(8, 50, n_plots), np.arange(n_plots) % 2
    y = rng.binomial(trials, expit(rng.normal(-0.6 + 0.8 * treated, 0.6)))

    with pm.Model() as model:
        effect = pm.HalfNormal("tau", 1) * pm.Normal("z", shape=n_plots)
        log_odds = pm.Normal("mu", 0, 2) + pm.Normal("treatment", 0, 1) * treated + effect
        pm.Binomial("y", trials, logit_p=log_odds, observed=y)

    rule = LineRule.standard_normal()
    log_combinations = np.sum(gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1))

    def collapsed(mu: float, treatment: float, log_tau: float) -> float:
        log_odds = mu + treatment * treated[:, None] + np.exp(log_tau) * rule.nodes
        by_plot = y[:, None] * log_odds + trials[:, None] * log_expit(-log_odds)
        prior = normal(mu, 0, 2) + normal(treatment, 0, 1) + half_normal_prior(log_tau, 1)
        return prior + log_combinations + rule.total_log_mean(by_plot)

    return Case.by_quadrature(model, collapsed, start=[-0.6, 0.8, -0.5])


def robust_regression() -> Case:
    """A line with Student t errors of unknown degrees of freedom."""
    rng = np.random.default_rng(103)
    x = rng.normal(1, 1, 80)
    y = 0.5 + 1.2 * x + 0.7 * rng.standard_t(3, len(x))

    with pm.Model() as model:
        mean = pm.Normal("intercept", 0, 5) + pm.Normal("slope", 0, 5) * x
        pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfNormal("sigma", 2), observed=y)

    def log_joint(intercept: float, slope: float, log_nu: float, log_sigma: float) -> float:
        prior = normal(intercept, 0, 5) + normal(slope, 0, 5) + gamma_prior(log_nu, 2, 0.1)
        likelihood = student_t(y, np.exp(log_nu), intercept + slope * x, np.exp(log_sigma)).sum()
        return prior + half_normal_prior(log_sigma, 2) + likelihood

    return Case.by_quadrature(model, log_joint, start=[0.5, 1.2, 1, -0.4])


def growth_curves() -> Case:
    """Thirty subjects measured six times, with centred and correlated intercepts and slopes."""
    rng = np.random.default_rng(104)
    n_subjects, n_visits = 30, 6
    subject, visit = np.divmod(np.arange(n_subjects * n_visits), n_visits)
    time = visit - visit.mean()
    truth = rng.multivariate_normal([8, 1.5], bivariate_covariance(1.5, 0.5, 0.4), n_subjects, method="cholesky")
    y = rng.normal(truth[subject, 0] + truth[subject, 1] * time, 0.6)

    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10, shape=2)
        intercept_sd, slope_sd = pm.HalfNormal("intercept_sd", 2), pm.HalfNormal("slope_sd", 2)
        rho = pm.Uniform("rho", -1, 1)
        intercept = pm.Normal("intercept", mu[0], intercept_sd, shape=n_subjects)
        expected_slope = mu[1] + rho * slope_sd * (intercept - mu[0]) / intercept_sd
        slope = pm.Normal("slope", expected_slope, slope_sd * pm.math.sqrt(1 - rho**2))
        pm.Normal("y", intercept[subject] + slope[subject] * time, pm.HalfNormal("sigma", 2), observed=y)

    regression = GroupedRegression(np.vander(time, 2, increasing=True), y, subject, mu_sd=10)

    def collapsed(log_intercept_sd: float, log_slope_sd: float, logit_rho: float, log_sigma: float) -> float:
        log_scales = np.array([log_intercept_sd, log_slope_sd, log_sigma])
        covariance = bivariate_covariance(*np.exp(log_scales[:2]), correlation(logit_rho))
        prior = half_normal_prior(log_scales, 2).sum() + uniform_prior(logit_rho)
        return prior + regression.log_likelihood(covariance, np.exp(log_sigma))

    return Case.by_quadrature(model, collapsed, start=[0.4, -0.7, 0.8, -0.5])


def gamma_poisson() -> Case:
    """Failure rates of 30 machines that were watched for different times."""
    rng = np.random.default_rng(105)
    exposure = rng.uniform(1, 15, 30)
    y = rng.poisson(exposure * rng.gamma(2, 0.5, len(exposure)))

    with pm.Model() as model:
        failure_rate = pm.Gamma("failure_rate", pm.Gamma("alpha", 2, 1), pm.Gamma("beta", 2, 1), shape=len(y))
        pm.Poisson("y", failure_rate * exposure, observed=y)

    def collapsed(log_alpha: float, log_beta: float) -> float:
        alpha, beta = np.exp([log_alpha, log_beta])
        log_combinations = gammaln(y + alpha) - gammaln(alpha) - gammaln(y + 1)
        negative_binomial = log_combinations - alpha * np.log1p(exposure / beta) - y * np.log1p(beta / exposure)
        return gamma_prior(log_alpha, 2, 1) + gamma_prior(log_beta, 2, 1) + negative_binomial.sum()

    return Case.by_quadrature(model, collapsed, start=[0.7, 0.7])
