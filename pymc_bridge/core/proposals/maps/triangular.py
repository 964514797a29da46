"""Curved posteriors: each coordinate's location and scale as polynomials in earlier ones."""

from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array
from pymc_bridge.core.proposals.maps.affine import Affine, fit_axes
from pymc_bridge.core.proposals.maps.base import ScoredPoints, score_weight

MAX_ROUNDS = 6
MONOMIALS_PER_ROUND = 8
DRAWS_PER_MONOMIAL = 25
MAX_LOG_SCALE = 6.0
# Polynomials are held level beyond the draws, where they would run away.
MIN_REACH = 5.0


@dataclass(frozen=True)
class Polynomial:
    """A sum of products of three features each. Feature 0 is the constant 1."""

    monomials: Array
    coefficients: Array

    @classmethod
    def zero(cls) -> "Polynomial":
        return cls(np.zeros((1, 3), int), np.zeros(1))

    def basis(self, features: Array) -> Array:
        first, second, third = self.monomials.T
        return features[first] * features[second] * features[third]

    def __call__(self, features: Array) -> Array:
        return self.coefficients @ self.basis(features)

    def gradient(self, features: Array) -> Array:
        result = np.zeros_like(features)
        for (a, b, c), coefficient in zip(self.monomials[1:], self.coefficients[1:], strict=True):
            for own, left, right in ((a, b, c), (b, a, c), (c, a, b)):
                if own:
                    result[own] += coefficient * features[left] * features[right]
        return result


@dataclass(frozen=True)
class Triangular:
    """x_i = location_i(x_<i) + exp(log_scale_i(x_<i)) z_i, for x that is already whitened."""

    locations: list[Polynomial]
    log_scales: list[Polynomial]
    reach: Array

    def forward(self, z: Array) -> tuple[Array, Array]:
        x, log_det = np.array(z.T, order="C"), np.zeros(len(z))
        features = np.ones((len(x) + 1, len(z)))
        for i in range(len(x)):
            log_scale = _bounded(self.log_scales[i](features))
            x[i] = self.locations[i](features) + np.exp(log_scale) * x[i]
            features[i + 1] = np.clip(x[i], -self.reach[i], self.reach[i])
            log_det += log_scale
        return x.T, log_det

    def inverse(self, x: Array) -> tuple[Array, Array]:
        features = _features(x, self.reach)
        location = np.array([p(features) for p in self.locations])
        log_scale = _bounded(np.array([p(features) for p in self.log_scales]))
        return (x - location.T) * np.exp(-log_scale.T), log_scale.sum(0)


def _bounded(log_scale: Array) -> Array:
    return np.clip(log_scale, -MAX_LOG_SCALE, MAX_LOG_SCALE)


def _features(x: Array, reach: Array) -> Array:
    return np.vstack([np.ones(len(x)), np.clip(x, -reach, reach).T])


def scales_first(points: ScoredPoints) -> Array:
    """An order that starts with the coordinates on which the others' widths depend most."""
    offsets = np.abs(points.score if points.score.any() else points.x - np.median(points.x, axis=0))
    size = points.x.shape[1]
    links = np.nan_to_num(np.corrcoef(points.x.T, np.log(offsets + 1e-300).T)[:size, size:]) ** 2
    return np.argsort(links.diagonal() - links.sum(1), kind="stable")


def fit_funnel(points: ScoredPoints) -> tuple[Affine, ScoredPoints]:
    """Prepares `fit_triangular` without whitening, whose chance correlations would bend a narrow neck."""
    return fit_axes(points, scales_first(points))


def fit_triangular(points: ScoredPoints) -> tuple[Triangular, ScoredPoints]:
    """Fit the last coordinate first: pulling the score through it leaves that of the rest."""
    reach = np.maximum(MIN_REACH, 1.25 * np.abs(points.x).max(0))
    features = _features(points.x, reach)
    z, score = np.array(points.x.T, order="C"), np.array(points.score.T, order="C")
    locations: list[Polynomial] = []
    log_scales: list[Polynomial] = []
    for i in reversed(range(len(z))):
        earlier = features[: i + 1]
        location, log_scale = _fit_coordinate(earlier, z[i], score[i])
        residual, scale = z[i] - location(earlier), np.exp(_bounded(log_scale(earlier)))
        if score[i].any():
            score[:i] += location.gradient(earlier)[1:] * score[i]
            score[:i] += log_scale.gradient(earlier)[1:] * (1 + residual * score[i])
        z[i], score[i] = residual / scale, score[i] * scale
        locations.insert(0, location)
        log_scales.insert(0, log_scale)
    return Triangular(locations, log_scales, reach), ScoredPoints(z.T, score.T)


def _fit_coordinate(features: Array, x: Array, score: Array) -> tuple[Polynomial, Polynomial]:
    """Alternate Fisher scoring steps for location and scale, adding the monomials that matter."""
    location = log_scale = Polynomial.zero()
    residual, scale = x, np.ones(len(x))
    for _ in range(MAX_ROUNDS):
        n_monomials = len(location.monomials) + len(log_scale.monomials)
        z = residual / scale
        weight = score_weight(z, scale * score)
        location = _improve(location, features, z + weight * scale * score, 1 / scale, cubic=True)
        residual = x - location(features)
        z = residual / scale
        excess = (z * z - 1 + score_weight(z, scale * score) * (1 + residual * score)) / 2
        log_scale = _improve(log_scale, features, excess, np.ones(len(x)), cubic=False)
        previous, scale = scale, np.exp(_bounded(log_scale(features)))
        grew = len(location.monomials) + len(log_scale.monomials) > n_monomials
        if not grew and np.abs(previous / scale - 1).mean() < 0.02:
            break
    return location, log_scale


def _improve(old: Polynomial, features: Array, target: Array, gain: Array, cubic: bool) -> Polynomial:
    """Add to `old` the regression of `target` on its monomials and on new ones, each times `gain`."""
    room = min(MONOMIALS_PER_ROUND, len(target) // DRAWS_PER_MONOMIAL - len(old.monomials))
    known = set(map(tuple, old.monomials))
    found = _significant_monomials(features, (target - target.mean()) * gain, cubic)
    new = [monomial for monomial in found if monomial not in known][: max(room, 0)]
    monomials = np.array([*old.monomials, *new])
    start = np.pad(old.coefficients, (0, len(new)))
    basis = Polynomial(monomials, start).basis(features) * gain
    gram = basis @ basis.T
    step = np.linalg.solve(gram + 1e-8 * np.diag(np.diag(gram) + 1), basis @ target)
    if not cubic:  # a step in a log scale is linearised, so it has to stay short
        step /= max(1.0, 2 * np.sqrt(np.mean((step @ basis) ** 2)))
    return Polynomial(monomials, start + step)


def _significant_monomials(features: Array, target: Array, cubic: bool) -> list[tuple[int, ...]]:
    """Products that correlate with the target beyond chance, strongest first."""
    weighted, squares = features * target, features * features
    weighted_squares = weighted * weighted
    strength = [np.triu((features @ weighted.T) ** 2 / (squares @ weighted_squares.T + 1e-300))]
    if cubic:
        cubes = (squares @ weighted.T) ** 2 / ((squares * squares) @ weighted_squares.T + 1e-300)
        cubes[0] = cubes[:, 0] = 0
        strength.append(cubes)
    table = np.array(strength)
    kind, first, second = np.nonzero(table > 4 + 2 * np.log(table.size))
    ranked = np.argsort(-table[kind, first, second])
    return [tuple(sorted((first[i] * kind[i], first[i], second[i]))) for i in ranked]
