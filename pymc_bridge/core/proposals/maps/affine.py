"""Gaussian fits."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pymc_bridge.core.density import Array
from pymc_bridge.core.proposals.maps.base import ScoredPoints

# Keeps a standardised covariance invertible when there are fewer draws than parameters.
RIDGE = 1e-11


@dataclass(frozen=True)
class Affine:
    """x[order] = mean + root z, with a lower triangular root."""

    mean: Array
    root: Array
    order: Array

    def forward(self, z: Array) -> tuple[Array, Array]:
        return self.mean + z @ self.root[np.argsort(self.order)].T, self._log_det(len(z))

    def inverse(self, x: Array) -> tuple[Array, Array]:
        centred = (x - self.mean)[:, self.order]
        z = linalg.solve_triangular(self.root, centred.T, lower=True, check_finite=False).T
        return z, self._log_det(len(x))

    def pull(self, points: ScoredPoints) -> ScoredPoints:
        return ScoredPoints(self.inverse(points.x)[0], points.score[:, self.order] @ self.root)

    def _log_det(self, n: int) -> Array:
        return np.full(n, np.log(np.diag(self.root)).sum())


def gaussian(mean: Array, cov: Array, order: Array | None = None) -> Affine:
    order = np.arange(len(mean)) if order is None else order
    cov = cov[np.ix_(order, order)]
    return Affine(mean, np.linalg.cholesky(cov + RIDGE * np.diag(np.diag(cov))), order)


def covariance(x: Array) -> Array:
    """The sample covariance. A column that never moved gets a variance just above zero."""
    cov = np.atleast_2d(np.cov(x, rowvar=False))
    return cov + np.diag(np.diag(cov) == 0) * RIDGE


def fit_moments(points: ScoredPoints, order: Array | None = None) -> tuple[Affine, ScoredPoints]:
    affine = gaussian(points.x.mean(0), covariance(points.x), order)
    return affine, affine.pull(points)


def fit_shrunk(points: ScoredPoints) -> tuple[Affine, ScoredPoints]:
    """Correlations are shrunk by the share of their squares that is noise, which two halves of the draws show."""
    cov = covariance(points.x)
    sds, off = np.sqrt(cov.diagonal()), ~np.eye(len(cov), dtype=bool)
    first, second = ((covariance(half) / np.outer(sds, sds))[off] for half in np.array_split(points.x, 2))
    kept = np.clip(4 * (first @ second) / ((first + second) @ (first + second)), 0, 1)
    affine = gaussian(points.x.mean(0), np.where(off, kept * cov, cov))
    return affine, affine.pull(points)


def fit_axes(points: ScoredPoints, order: Array | None = None) -> tuple[Affine, ScoredPoints]:
    """Centre and scale each coordinate on its own."""
    affine = gaussian(points.x.mean(0), np.diag(covariance(points.x).diagonal()), order)
    return affine, affine.pull(points)


def fit_informed(points: ScoredPoints, max_ratio: float = np.inf) -> tuple[Affine, ScoredPoints]:
    """The geometric mean of the draws' covariance and the inverse covariance of the scores.

    It is exact for a Gaussian from any d + 1 points, where the sample covariance needs many
    times d. No direction gets more than `max_ratio` times the width that the scores imply.
    """
    x_cov, score_cov = covariance(points.x), covariance(points.score)
    scale = (np.diag(x_cov) / np.diag(score_cov)) ** 0.25
    # In directions that no draw explored, both matrices are the ridge, and so the mean is 1.
    ridge = (1e-4 if len(points.x) < 2 * len(scale) else RIDGE) * np.eye(len(scale))
    outer = np.outer(scale, scale)
    root = np.linalg.cholesky(x_cov / outer + ridge)
    values, vectors = np.linalg.eigh(root.T @ (score_cov * outer + ridge) @ root)
    values = np.maximum(values, RIDGE**2)
    half = root @ vectors * np.minimum(values**-0.25, max_ratio * values**-0.5)
    cov = half @ half.T * outer
    affine = gaussian(points.x.mean(0) + cov @ points.score.mean(0), cov)
    return affine, affine.pull(points)
