"""Likelihoods of linear Gaussian models, with the coefficients or states integrated out."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from benchmarks.exact.densities import LOG_2PI, normal


def _whiten(matrix: np.ndarray, vector: np.ndarray) -> tuple[float, float]:
    """The log determinant of a positive definite matrix, and the quadratic form of its inverse."""
    factor = np.linalg.cholesky(matrix)
    white = solve_triangular(factor, vector, lower=True, check_finite=False)
    return 2 * np.log(factor.diagonal()).sum(), white @ white


def zero_mean_log_density(y: np.ndarray, covariance: np.ndarray) -> float:
    log_det, quadratic = _whiten(covariance, y)
    return -0.5 * (len(y) * LOG_2PI + log_det + quadratic)


class Regression:
    """y ~ Normal(design @ coefficients, sigma), with coefficients ~ Normal(0, prior_sd)."""

    def __init__(self, design: np.ndarray, y: np.ndarray) -> None:
        self.y = y
        self.gram = design.T @ design
        self.moment = design.T @ y

    def log_likelihood(self, prior_sd: np.ndarray, sigma: float) -> float:
        ratio = prior_sd / sigma
        precision = np.eye(len(ratio)) + self.gram * np.outer(ratio, ratio)
        log_det, explained = _whiten(precision, ratio * self.moment / sigma)
        return normal(self.y, 0, sigma).sum() + 0.5 * (explained - log_det)


class GroupedRegression:
    """A regression for each group, with coefficients ~ Normal(mu, covariance) and mu ~ Normal(0, mu_sd).

    The cost is linear in the number of groups.
    """

    def __init__(self, design: np.ndarray, y: np.ndarray, group: np.ndarray, mu_sd: float) -> None:
        self.y = y
        self.mu_sd = mu_sd
        n_groups, n_columns = group.max() + 1, design.shape[1]
        self.identity = np.eye(n_columns)
        self.gram = np.zeros((n_groups, n_columns, n_columns))
        self.moment = np.zeros((n_groups, n_columns, 1))
        np.add.at(self.gram, group, design[:, :, None] * design[:, None, :])
        np.add.at(self.moment, group, design[:, :, None] * y[:, None, None])

    def log_likelihood(self, covariance: np.ndarray, sigma: float) -> float:
        gram, moment = self.gram / sigma**2, self.moment / sigma**2
        inflation = self.identity + gram @ covariance
        shrinkage = np.linalg.inv(inflation)
        shrunk_moment = shrinkage @ moment
        explained = np.sum(moment * (covariance @ shrunk_moment))
        log_det = np.linalg.slogdet(inflation).logabsdet.sum()
        # What is left is a Gaussian in mu.
        mu_precision = self.identity + self.mu_sd**2 * (shrinkage @ gram).sum(axis=0)
        mu_log_det, mu_explained = _whiten(mu_precision, self.mu_sd * shrunk_moment.sum(axis=0)[:, 0])
        return normal(self.y, 0, sigma).sum() + 0.5 * (explained + mu_explained - log_det - mu_log_det)


def kalman_log_likelihood(y: np.ndarray, rho: float, innovation_sd: float, sigma: float, initial_sd: float) -> float:
    """AR(1) states observed with noise of standard deviation sigma."""
    mean, variance, total = 0.0, initial_sd**2, 0.0
    for observation in y.tolist():
        surprise, spread = observation - mean, variance + sigma**2
        total -= 0.5 * (LOG_2PI + math.log(spread) + surprise**2 / spread)
        gain = variance / spread
        mean = rho * (mean + gain * surprise)
        variance = rho**2 * gain * sigma**2 + innovation_sd**2
    return total


def bivariate_covariance(first_sd: float, second_sd: float, rho: float) -> np.ndarray:
    cross = rho * first_sd * second_sd
    return np.array([[first_sd**2, cross], [cross, second_sd**2]])
