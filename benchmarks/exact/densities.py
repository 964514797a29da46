"""Log densities, written out because scipy.stats is too slow to call at every quadrature node.

The priors take the unconstrained value, as PyMC's transforms define it, and include the Jacobian.
"""

import numpy as np
from scipy.special import erfcx, gammaln, log_expit

Real = float | np.ndarray

LOG_2PI = np.log(2 * np.pi)


def normal(x: Real, mean: Real, sd: Real) -> Real:
    return -0.5 * (((x - mean) / sd) ** 2 + LOG_2PI) - np.log(sd)


def student_t(x: Real, nu: float, mean: Real, scale: float) -> Real:
    constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * np.log(nu * np.pi) - np.log(scale)
    return constant - (nu + 1) / 2 * np.log1p(((x - mean) / scale) ** 2 / nu)


def normal_laplace(x: Real, sd: Real, scale: Real) -> Real:
    """The sum of a normal and a Laplace variable, both centred. Mills ratios keep it stable as the scale vanishes."""
    ratios = sum(erfcx((sd / scale + sign * x / sd) / np.sqrt(2)) for sign in (-1, 1))
    return np.log(ratios / (4 * scale)) - 0.5 * (x / sd) ** 2


def poisson(count: Real, log_rate: Real) -> Real:
    return count * log_rate - np.exp(log_rate) - gammaln(count + 1)


def log_choose(n: Real, k: Real) -> Real:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def half_normal_prior(log_x: Real, sd: float) -> Real:
    return np.log(2) + normal(np.exp(log_x), 0, sd) + log_x


def half_cauchy_prior(log_x: Real, scale: float) -> Real:
    return np.log(2) + student_t(np.exp(log_x), 1, 0, scale) + log_x


def gamma_prior(log_x: Real, shape: float, rate: float) -> Real:
    return shape * (np.log(rate) + log_x) - rate * np.exp(log_x) - gammaln(shape)


def uniform_prior(logit_x: Real) -> Real:
    return log_expit(logit_x) + log_expit(-logit_x)


def correlation(logit_x: float) -> float:
    """The value in (-1, 1) that an unconstrained coordinate stands for."""
    return np.tanh(logit_x / 2)
