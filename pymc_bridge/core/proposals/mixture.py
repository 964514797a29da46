"""A mixture of Student t distributions, for several modes, rings, and shapes that no single map fits."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pymc_bridge.core.density import Array
from pymc_bridge.core.draws import conditional_widths
from pymc_bridge.core.proposals.maps.affine import fit_informed
from pymc_bridge.core.proposals.maps.base import Map, ScoredPoints

MAX_COMPONENTS = 64
DRAWS_PER_PARAMETER = 5
N_ITERATIONS = 12
# A component that shares less of its draws with the others is a mode of its own.
ISOLATED = 0.02
# One wide component bounds the weights between the modes.
DEFENSIVE_WEIGHT, DEFENSIVE_WIDTH = 0.03, 1.5


@dataclass(frozen=True)
class StudentMixture:
    """Its inputs choose the component, the radius and the direction."""

    weights: Array
    means: Array
    roots: Array  # (component, row, column) Cholesky factors of the scale matrices
    whiteners: Array  # their inverses
    df: float

    @classmethod
    def of(cls, weights: Array, means: Array, covariances: Array, df: float) -> "StudentMixture":
        ridge = 1e-10 * covariances * np.eye(means.shape[1])
        roots = np.linalg.cholesky(covariances + ridge)
        return cls(weights / weights.sum(), means, roots, np.linalg.inv(roots), df)

    @property
    def n_inputs(self) -> int:
        return self.means.shape[1] + 2

    def sample(self, z: Array) -> tuple[Array, Array]:
        component = np.searchsorted(self.weights.cumsum()[:-1], special.ndtr(z[:, 0]))
        offsets = z[:, 2:] * np.sqrt(self.df / special.chdtri(self.df, special.ndtr(z[:, 1:2])))
        x = self.means[component]
        for k in np.unique(component):
            x[component == k] += offsets[component == k] @ self.roots[k].T
        return x, self.log_density(x)

    def log_density(self, theta: Array) -> Array:
        joint = self.log_joint(theta)
        top = joint.max(0)
        return top + np.log(np.exp(joint - top).sum(0))

    def log_joint(self, x: Array) -> Array:
        """(component, point) logs of the weight times the density."""
        size, df = x.shape[1], self.df
        distances, columns = np.empty((len(self.means), len(x))), np.ascontiguousarray(x.T)
        for distance, mean, whitener in zip(distances, self.means, self.whiteners, strict=True):
            z = whitener @ (columns - mean[:, None])
            np.einsum("ij,ij->j", z, z, out=distance)
        constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2) - size / 2 * np.log(df * np.pi)
        heights = constant + np.log(self.weights) - np.log(self.roots.diagonal(0, 1, 2)).sum(1)
        return heights[:, None] - (df + size) / 2 * np.log1p(distances / df)


@dataclass(frozen=True)
class Warped:
    """The image of a mixture under a map."""

    warp: Map
    mixture: StudentMixture

    @property
    def n_inputs(self) -> int:
        return self.mixture.n_inputs

    def sample(self, z: Array) -> tuple[Array, Array]:
        y, log_density = self.mixture.sample(z)
        theta, log_det = self.warp.forward(y)
        return theta, log_density - log_det

    def log_density(self, theta: Array) -> Array:
        y, log_det = self.warp.inverse(theta)
        return self.mixture.log_density(y) - log_det


def n_components(n_draws: int, size: int) -> int:
    """As many as some draws support."""
    return n_draws // (DRAWS_PER_PARAMETER * (size + 1) * (size + 2) // 2)


def fit_mixture(points: ScoredPoints, n_modes: int) -> StudentMixture:
    """Expectation maximisation, with as many components as the points support and at least one for each mode."""
    x, widths = points.x, points.x.std(0) / 2
    if points.score.any():
        widths = np.minimum(2 * widths, conditional_widths(points.score[:: len(x) // 400 + 1]))
    size, df = x.shape[1], _degrees_of_freedom(x.shape[1])
    labels = _seed_labels(x / widths, min(max(n_components(*x.shape), 2 * n_modes), MAX_COMPONENTS))
    shares = (labels == np.unique(labels)[:, None]) * 1.0
    for _ in range(N_ITERATIONS):
        shares = special.softmax(StudentMixture.of(*_moments(x, shares, widths), df).log_joint(x), axis=0)
        shares = shares[shares.sum(1) > 0.5]
    weights, means, covariances = _moments(x, shares, widths)
    for k, share in enumerate(shares):
        own = share > 0.5
        if points.score.any() and own.sum() > 2 * size > 20 and share @ (1 - share) < ISOLATED * share.sum():
            affine = fit_informed(ScoredPoints(x[own], points.score[own]))[0]
            means[k], covariances[k] = affine.mean, affine.root @ affine.root.T
    return defended(weights, means, covariances, x, widths)


def defended(weights: Array, means: Array, covariances: Array, x: Array, widths: Array) -> StudentMixture:
    """Some components, and a wide one over all the points."""
    _, centre, whole = _moments(x, np.ones((1, len(x))), widths)
    return StudentMixture.of(
        np.r_[weights / weights.sum(), DEFENSIVE_WEIGHT],
        np.vstack([means, centre]),
        np.concatenate([covariances, DEFENSIVE_WIDTH**2 * whole]),
        _degrees_of_freedom(x.shape[1]),
    )


def _degrees_of_freedom(size: int) -> float:
    return 3 + 1.5 * size


def _seed_labels(x: Array, n_clusters: int) -> Array:
    """The seeding of k-means++, which gives a small and distant mode a centre of its own."""
    rng, labels, nearest = np.random.default_rng(0), np.zeros(len(x), int), np.full(len(x), np.inf)
    centre = x[len(x) // 2]
    for label in range(n_clusters):
        distance = np.einsum("ij,ij->i", x - centre, x - centre)
        labels[distance < nearest], nearest = label, np.minimum(nearest, distance)
        centre = x[min(np.searchsorted(nearest.cumsum(), rng.random() * nearest.sum()), len(x) - 1)]
    return labels


def _moments(x: Array, shares: Array, widths: Array) -> tuple[Array, Array, Array]:
    """Counts, means and covariances. A few imagined draws keep a small component from collapsing."""
    counts = shares.sum(1)
    means = shares @ x / counts[:, None]
    scatters = np.empty((len(shares), x.shape[1], x.shape[1]))
    for scatter, share, mean in zip(scatters, shares, means, strict=True):
        rows = np.flatnonzero(share > 1e-3)
        centred = (x[rows] - mean) * np.sqrt(share[rows, None])
        scatter[:] = centred.T @ centred
    own = scatters * np.eye(x.shape[1]) / counts[:, None, None]
    imagined = x.shape[1] * own + 2 * np.diag(widths**2)
    return counts, means, (scatters + imagined) / (counts + x.shape[1])[:, None, None]
