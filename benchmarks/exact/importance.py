"""Importance sampling on scrambled Sobol points. Independent scramblings measure the error."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtri, logsumexp, ndtri, softmax
from scipy.stats import multivariate_t, qmc

N_REPLICATES = 16
TOLERANCE = 5e-4  # standard error, in nats
DEGREES_OF_FREEDOM = 4  # polynomial tails cover the exponential ones of log scales
N_ADAPTATIONS = 12
BATCH = 2**12  # points evaluated together


class SobolStream:
    """Consecutive blocks of one scrambled sequence. They stay balanced if their sizes are falling powers of two."""

    def __init__(self, n_dimensions: int, seed: int) -> None:
        self.engine = qmc.Sobol(n_dimensions, seed=seed)

    def uniform(self, n_points: int) -> np.ndarray:
        return self.engine.random(n_points) + 0.5 / self.engine.maxn  # a zero has no finite quantile

    def normal(self, n_points: int) -> np.ndarray:
        return ndtri(self.uniform(n_points))


def pool_replicates(log_estimate: Callable[[int], float]) -> float:
    """Log mean over seeds of an unbiased estimator, given as a function from a seed to the estimate's log."""
    replicates = np.array([log_estimate(seed) for seed in range(N_REPLICATES)])
    pooled = logsumexp(replicates) - np.log(N_REPLICATES)
    error = np.exp(replicates - pooled).std(ddof=1) / np.sqrt(N_REPLICATES)
    if not error < TOLERANCE:
        raise ArithmeticError(f"Importance sampling left a standard error of {error:.2g} nats.")
    return float(pooled)


def log_integral_by_sampling(log_density: Callable[..., np.ndarray], start: Sequence[float], n_batches: int) -> float:
    """Log integral of a unimodal function of a few unbounded arguments, each of which is a vector of points."""

    def weighted_points(stream: SobolStream, centre: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        uniform = stream.uniform(BATCH)
        stretch = np.sqrt(DEGREES_OF_FREEDOM / chdtri(DEGREES_OF_FREEDOM, uniform[:, :1]))
        points = centre + stretch * ndtri(uniform[:, 1:]) @ np.linalg.cholesky(shape).T
        with np.errstate(all="ignore"):  # the proposal's far tails overflow, where the density is nil
            values = log_density(*points.T)
        values[~np.isfinite(values)] = -np.inf
        return points, values - multivariate_t.logpdf(points, centre, shape, DEGREES_OF_FREEDOM)

    centre, shape = np.array(start, float), 0.1 * np.eye(len(start))
    pilot = SobolStream(len(start) + 1, seed=N_REPLICATES)
    for _ in range(N_ADAPTATIONS):
        points, log_weights = weighted_points(pilot, centre, shape)
        weights = softmax(log_weights)
        centre, shape = weights @ points, (shape + np.cov(points.T, aweights=weights, ddof=0)) / 2

    def log_estimate(seed: int) -> float:
        stream = SobolStream(len(start) + 1, seed)
        log_weights = np.concatenate([weighted_points(stream, centre, shape)[1] for _ in range(n_batches)])
        return logsumexp(log_weights) - np.log(len(log_weights))

    return pool_replicates(log_estimate)
