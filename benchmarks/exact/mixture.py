"""Conjugate mixtures of three spherical Gaussians, summed over every assignment of points to components."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from benchmarks.exact.densities import LOG_2PI

N_COMPONENTS = 3


@dataclass(frozen=True)
class ConjugateMixture:
    """Weights ~ Dirichlet(concentration), variance ~ InverseGamma(shape, scale), mean ~ Normal(0, variance / count)."""

    concentration: float
    shape: float
    scale: float
    count: float

    def log_marginal_likelihood(self, y: np.ndarray) -> float:
        """The cost triples with each row of y. Twenty rows take seconds."""
        log_factors = self._log_factors(y)
        n_low = len(y) // 2
        # A subset's bit mask splits into a row and a column, so that the inner sum stays in cache.
        factors = np.exp(log_factors).reshape(-1, 2**n_low)
        low, high = _assignments(n_low), _assignments(len(y) - n_low)
        # The components are exchangeable, so the last point can stay in the first of them.
        high = high[:, high[0] >= len(factors) // 2]
        total = sum((factors[a].take(low[0]) * factors[b].take(low[1])) @ factors[c].take(low[2]) for a, b, c in high.T)
        prior_total = N_COMPONENTS * self.concentration
        return float(np.log(N_COMPONENTS * total) + gammaln(prior_total) - gammaln(prior_total + len(y)))

    def _log_factors(self, y: np.ndarray) -> np.ndarray:
        """What each subset contributes as one component, indexed by its bit mask."""
        size, total, squares = _subset_sums(np.ones(len(y))), _subset_sums(y), _subset_sums(np.sum(y**2, axis=1))
        n_columns = y.shape[1]
        count, shape = self.count + size, self.shape + n_columns * size / 2
        scale = self.scale + (squares - np.sum(total**2, axis=1) / count) / 2
        from_mean = n_columns / 2 * (np.log(self.count / count) - size * LOG_2PI)
        from_variance = gammaln(shape) - gammaln(self.shape) + self.shape * np.log(self.scale) - shape * np.log(scale)
        return from_mean + from_variance + gammaln(self.concentration + size) - gammaln(self.concentration)


def _subset_sums(values: np.ndarray) -> np.ndarray:
    sums = np.zeros_like(values[:1])
    for value in values:
        sums = np.concatenate([sums, sums + value])
    return sums


def _assignments(n_points: int) -> np.ndarray:
    """The components' bit masks, with shape (component, assignment)."""
    labels = np.indices((N_COMPONENTS,) * n_points).reshape(n_points, -1)
    return np.array([2 ** np.arange(n_points) @ (labels == k) for k in range(N_COMPONENTS)])
