"""Posteriors with curved ridges and arcs."""

from functools import partial

import numpy as np
import pymc as pm
from scipy.special import gammaln, log_ndtr, logsumexp

from benchmarks.exact.densities import LOG_2PI, gamma_prior, half_normal_prior, normal
from benchmarks.exact.gaussian import GroupedRegression
from benchmarks.exact.grids import multiples, refine
from benchmarks.exact.importance import log_integral_by_sampling
from benchmarks.models.case import Case


def measurement_error() -> Case:
    """A line through a predictor measured once, with unknown error. The slope and the error lie on a curved ridge."""
    rng = np.random.default_rng(111)
    n_points = 50
    truth = rng.normal(0, 1, n_points)
    x, y = rng.normal(truth, 0.6), rng.normal(0.5 + truth, 0.6)

    with pm.Model() as model:
        true_x = pm.Normal("true_x", 0, pm.HalfNormal("spread", 1), shape=n_points)
        pm.Normal("x", true_x, pm.Gamma("error", 4, 6), observed=x)
        mean = pm.Normal("intercept", 0, 2) + pm.Normal("slope", 0, 2) * true_x
        pm.Normal("y", mean, pm.Gamma("sigma", 4, 6), observed=y)

    def collapsed(
        slope: np.ndarray, log_spread: np.ndarray, log_error: np.ndarray, log_sigma: np.ndarray
    ) -> np.ndarray:
        spread, error, sigma = np.exp([log_spread, log_error, log_sigma])
        reliability = spread**2 / (spread**2 + error**2)
        residual = y[:, None] - slope * reliability * x[:, None]
        residual_sd = np.sqrt(sigma**2 + reliability * (slope * error) ** 2)
        centre, standard_error = residual.mean(axis=0), residual_sd / np.sqrt(n_points)
        of_x = normal(x[:, None], 0, np.hypot(spread, error)).sum(axis=0)
        of_y = normal(residual, centre, residual_sd).sum(axis=0) - normal(0, 0, standard_error)
        prior = normal(slope, 0, 2) + half_normal_prior(log_spread, 1) + gamma_prior(log_error, 4, 6)
        return prior + gamma_prior(log_sigma, 4, 6) + of_x + of_y + normal(centre, 0, np.hypot(2, standard_error))

    return Case(model, partial(log_integral_by_sampling, collapsed, [1, 0, -0.5, -0.5], n_batches=64))


def production_frontier() -> Case:
    """Sixty firms fall short of a line by positive amounts, which only their skew tells apart from noise."""
    rng = np.random.default_rng(112)
    x = rng.normal(size=60)
    y = rng.normal(1 + 0.6 * x - np.abs(rng.normal(0, 0.5, len(x))), 0.25)

    with pm.Model() as model:
        shortfall = pm.HalfNormal("shortfall", pm.HalfNormal("tau", 1), shape=len(x))
        frontier = pm.Normal("intercept", 0, 2) + pm.Normal("slope", 0, 1) * x
        pm.Normal("y", frontier - shortfall, pm.Gamma("sigma", 4, 12), observed=y)

    def collapsed(mean: np.ndarray, slope: np.ndarray, log_tau: np.ndarray, log_sigma: np.ndarray) -> np.ndarray:
        tau, sigma = np.exp([log_tau, log_sigma])
        intercept = mean + np.sqrt(2 / np.pi) * tau  # a shear that straightens the ridge
        residual, sd = y[:, None] - intercept - slope * x[:, None], np.hypot(tau, sigma)
        skew_normal = np.log(2) + normal(residual, 0, sd) + log_ndtr(-residual * tau / (sigma * sd))
        prior = normal(intercept, 0, 2) + normal(slope, 0, 1) + half_normal_prior(log_tau, 1)
        return prior + gamma_prior(log_sigma, 4, 12) + skew_normal.sum(axis=0)

    return Case(model, partial(log_integral_by_sampling, collapsed, [0.6, 0.6, -0.7, -1.4], n_batches=32))


def clustered_survival() -> Case:
    """Censored Weibull lifetimes of 35 pairs, one of each treated. A pair shares a centred gamma frailty."""
    rng = np.random.default_rng(113)
    n_pairs, follow_up, treated = 35, 2.0, np.array([0, 1])
    hazard = rng.gamma(1.5, 1 / 1.5, (n_pairs, 1)) * np.exp(-0.3 - 0.6 * treated)
    time = np.minimum(rng.exponential(1 / hazard) ** (1 / 1.4), follow_up)
    died = time < follow_up

    with pm.Model() as model:
        precision = pm.LogNormal("precision", 1, 1)
        frailty = pm.Gamma("frailty", precision, precision, shape=n_pairs)
        risk = frailty[:, None] * pm.math.exp(pm.Normal("baseline", 0, 2) + pm.Normal("treatment", 0, 1) * treated)
        shape = pm.LogNormal("shape", 0, 0.5)
        pm.Censored("time", pm.Weibull.dist(shape, risk ** (-1 / shape)), lower=None, upper=follow_up, observed=time)

    deaths = died.sum(axis=1, keepdims=True)

    def collapsed(
        baseline: np.ndarray, treatment: np.ndarray, log_shape: np.ndarray, log_precision: np.ndarray
    ) -> np.ndarray:
        prior = normal(baseline, 0, 2) + normal(treatment, 0, 1) + normal(log_shape, 0, 0.5)
        precision, log_time = np.exp(log_precision), np.log(time)[..., None]
        log_cumulative = baseline + treatment * treated[:, None] + np.exp(log_shape) * log_time
        log_hazards = (log_cumulative + log_shape - log_time)[died].sum(axis=0)
        exposure = np.exp(log_cumulative).sum(axis=1)
        moments = gammaln(precision + deaths) - gammaln(precision) - deaths * log_precision
        by_pair = moments - (precision + deaths) * np.log1p(exposure / precision)
        # Beyond this precision the prior is nil and the log gammas cancel to noise.
        prior = np.where(log_precision < 15, prior + normal(log_precision, 1, 1), -np.inf)
        return prior + log_hazards + by_pair.sum(axis=0)

    return Case(model, partial(log_integral_by_sampling, collapsed, [-0.3, -0.6, 0.3, 0.5], n_batches=16))


def sensor_positions() -> Case:
    """Six sensors know their distances to three beacons that are nearly in line. Most lie on arcs with two lobes."""
    rng = np.random.default_rng(114)
    beacons = np.array([[-1, 0], [0.2, 0.3], [1, -0.1]])
    truth = rng.normal(0, 1, (6, 2))
    y = rng.lognormal(np.log(np.linalg.norm(truth[:, None] - beacons, axis=2)), 0.2)

    with pm.Model() as model:
        position = pm.Normal("position", 0, 1.5, shape=truth.shape)
        distance = pm.math.sqrt(pm.math.sum((position[:, None] - beacons) ** 2, axis=2))
        pm.LogNormal("y", pm.math.log(distance), pm.LogNormal("sigma", -1.5, 0.3), observed=y)

    def log_sum(step: float) -> float:
        axis = multiples(step, -7, 7) + step / np.pi  # no node falls on a beacon
        points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
        masses = step**2 * np.exp(normal(points, 0, 1.5).sum(axis=1))
        log_distance = np.log(np.linalg.norm(points[:, None] - beacons, axis=2))
        log_sigma = multiples(5 * step, -3.2, 0.2)
        total = normal(log_sigma, -1.5, 0.3) + np.log(5 * step) - y.size * (log_sigma + LOG_2PI / 2) - np.log(y).sum()
        for ranges in y:
            squares = np.sum((np.log(ranges) - log_distance) ** 2, axis=1)
            total += np.log([masses @ np.exp(-squares / (2 * variance)) for variance in np.exp(2 * log_sigma)])
        return logsumexp(total)

    return Case(model, partial(refine, log_sum, step=0.02))


def dose_response() -> Case:
    """Emax curves of 16 subjects at doses below the plateau, so that every maximum rises with the shared ED50."""
    rng = np.random.default_rng(115)
    n_subjects, doses = 16, np.array([0.25, 0.5, 1, 2])
    subject, dose = np.repeat(np.arange(n_subjects), len(doses)), np.tile(doses, n_subjects)
    y = rng.normal(rng.normal(8, 2, n_subjects)[subject] * dose / (4 + dose), 0.5)

    with pm.Model() as model:
        maximum = pm.Normal("maximum", pm.Normal("mu", 0, 20), pm.HalfNormal("tau", 3), shape=n_subjects)
        mean = maximum[subject] * dose / (pm.LogNormal("ed50", 1, 1) + dose)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)

    def collapsed(log_ed50: float, log_tau: float, log_sigma: float) -> float:
        regression = GroupedRegression((dose / (np.exp(log_ed50) + dose))[:, None], y, subject, mu_sd=20)
        prior = normal(log_ed50, 1, 1) + half_normal_prior(log_tau, 3) + half_normal_prior(log_sigma, 1)
        return prior + regression.log_likelihood(np.exp([[2 * log_tau]]), np.exp(log_sigma))

    return Case.by_quadrature(model, collapsed, start=[1.4, 0, -0.5])
