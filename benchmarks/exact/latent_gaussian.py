"""Generalised linear models with two variance components: a grid over the scales, sampling over the effects."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logsumexp, softmax

from benchmarks.exact.grids import half_normal_rule
from benchmarks.exact.importance import BATCH, N_REPLICATES, SobolStream, pool_replicates

# From linear predictors with shape (point, observation) to log likelihoods of the same shape.
LogLikelihood = Callable[[np.ndarray], np.ndarray]

HERMITE_NODES, HERMITE_WEIGHTS = hermegauss(11)
N_SWEEPS = 8
N_PILOT_POINTS = 64
NEGLIGIBLE_SHARE = 1e-8
GRID_TOLERANCE = 2e-3  # for half of the nodes; the error with all of them is about its square


class Effects:
    """The posterior of z ~ Normal(0, I) when the linear predictor is root @ z.

    The proposal comes from expectation propagation, which follows a skewed likelihood better than its mode does.
    Its quality affects only the variance.
    """

    def __init__(self, root: np.ndarray, log_likelihood: LogLikelihood) -> None:
        self.root, self.log_likelihood = root, log_likelihood
        site_precision, site_shift = np.full(len(root), 0.5), np.zeros(len(root))
        for _ in range(N_SWEEPS):
            self._condition(site_precision, site_shift)
            mean, variance = root @ self.centre, np.sum((root @ self.factor) ** 2, axis=1)
            nodes = mean + np.sqrt(variance) * HERMITE_NODES[:, None]
            log_tilt = log_likelihood(nodes) + (site_precision * nodes / 2 - site_shift) * nodes
            weights = softmax(log_tilt + np.log(HERMITE_WEIGHTS)[:, None], axis=0)
            tilted_mean = np.sum(weights * nodes, axis=0)
            tilted_variance = np.sum(weights * (nodes - tilted_mean) ** 2, axis=0)
            site_precision = np.maximum(site_precision + 1 / tilted_variance - 1 / variance, 0)
            site_shift += tilted_mean / tilted_variance - mean / variance
        self._condition(site_precision, site_shift)

    def _condition(self, site_precision: np.ndarray, site_shift: np.ndarray) -> None:
        precision = np.eye(self.root.shape[1]) + self.root.T * site_precision @ self.root
        self.factor = np.linalg.inv(np.linalg.cholesky(precision)).T
        self.centre = self.factor @ (site_shift @ self.root @ self.factor)

    def log_mean_weight(self, noise: np.ndarray) -> float:
        z = self.centre + noise @ self.factor.T
        log_weights = self.log_likelihood(z @ self.root.T).sum(axis=1) + np.sum(noise**2 - z**2, axis=1) / 2
        return np.logaddexp.reduce(log_weights) - np.log(len(noise)) + np.log(self.factor.diagonal()).sum()


def log_marginal_likelihood(
    root: Callable[[float, float], np.ndarray],
    log_likelihood: LogLikelihood,
    prior_sd: float,
    step: float,
    n_points: int,
) -> float:
    """Both arguments of `root` are HalfNormal(prior_sd). Each replicate spreads about n_points over the grid."""
    scales, log_scale_weights = half_normal_rule(step, prior_sd)
    log_prior = np.add.outer(log_scale_weights, log_scale_weights).ravel()
    nodes = [Effects(root(*pair), log_likelihood) for pair in product(scales, repeat=2)]
    n_effects = len(nodes[0].centre)

    # Common points make the pilot smooth in the scales, so that it can test the grid.
    noise = SobolStream(n_effects, seed=N_REPLICATES).normal(N_PILOT_POINTS)
    shares = softmax(log_prior + [node.log_mean_weight(noise) for node in nodes])
    chequer = np.indices((len(scales),) * 2).sum(axis=0).ravel() % 2
    if not abs(2 * shares @ chequer - 1) < GRID_TOLERANCE:
        raise ArithmeticError("The grid of scales is too coarse.")

    kept = np.argsort(-shares)[: np.sum(shares > NEGLIGIBLE_SHARE)]
    sizes = 2 ** np.log2(n_points * shares[kept]).round().clip(4).astype(int)

    def log_estimate(seed: int) -> float:
        stream, terms = SobolStream(n_effects, seed), []
        for index, size in zip(kept, sizes, strict=True):
            block = int(min(size, BATCH))
            log_weight = log_prior[index] + np.log(block / size)
            terms += [log_weight + nodes[index].log_mean_weight(stream.normal(block)) for _ in range(size // block)]
        return logsumexp(terms)

    return pool_replicates(log_estimate)
