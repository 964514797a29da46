"""Local parameters given the global ones, by one Newton step on the density itself."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws, conditional_widths
from pymc_bridge.core.numerics.cholesky import Root
from pymc_bridge.core.numerics.sparsity import Pattern
from pymc_bridge.core.proposals.blocks import Blocks
from pymc_bridge.core.proposals.maps.base import Composition, Map, ScoredPoints
from pymc_bridge.core.proposals.maps.features import Features, projector
from pymc_bridge.core.proposals.maps.margins import SinhArcsinh, fit_one_step

# Where locals are not Gaussian their curvature can vanish. Below this share of its usual
# value it says nothing about their width, and the usual value is used.
MIN_CURVATURE = 0.01
MARGIN_DRAWS = 400
MAX_MOVE = 1.0  # in standard deviations of the local


@dataclass(frozen=True)
class Hierarchy:
    """Which coordinates are global and which local, and the pattern of the locals' Hessian."""

    name: str
    globals: Array
    locals: Array
    pattern: Pattern
    gaussian: bool  # whether the locals are exactly Gaussian given the globals
    basis: Array | None = None  # an orthogonal rotation of the scaled locals, times their scales
    blocks: Blocks | None = None

    @property
    def cost(self) -> int:
        """Gradient evaluations for one value of the globals."""
        return self.pattern.n_colours + 1 if self.gaussian else 2 * self.pattern.n_colours

    def local_score(self, gradient: Array) -> Array:
        score = gradient[:, self.locals]
        return score if self.basis is None else score @ self.basis


@dataclass(frozen=True)
class Embedding:
    """Puts locals, in the hierarchy's basis, beside fixed values of the globals."""

    hierarchy: Hierarchy
    unbasis: Array | None
    log_det: float
    theta: Array

    def forward(self, u: Array) -> tuple[Array, Array]:
        hierarchy = self.hierarchy
        x = np.empty((len(u), len(hierarchy.globals) + len(hierarchy.locals)))
        x[:, hierarchy.globals] = self.theta
        x[:, hierarchy.locals] = u if hierarchy.basis is None else u @ hierarchy.basis.T
        return x, np.full(len(x), self.log_det)

    def inverse(self, x: Array) -> tuple[Array, Array]:
        u = x[:, self.hierarchy.locals]
        return u if self.unbasis is None else u @ self.unbasis.T, np.full(len(x), self.log_det)


@dataclass(frozen=True)
class RowGaussians:
    """A Gaussian of its own for each row."""

    mean: Array
    root: Root

    def forward(self, z: Array) -> tuple[Array, Array]:
        return self.mean + self.root.solve_transposed(z.T).T, -self.root.log_det

    def inverse(self, u: Array) -> tuple[Array, Array]:
        return self.root.times_transposed((u - self.mean).T).T, -self.root.log_det


@dataclass(frozen=True)
class Conditional:
    """A deterministic function of the globals, and so a valid change of variables."""

    density: Density
    embedding: Embedding
    features: Features
    coefficients: Array  # of the start
    max_move: Array
    step: Array

    def given(self, theta: Array) -> Map:
        embedding = replace(self.embedding, theta=theta)
        return Composition([embedding, self.newton(embedding)])

    def newton(self, embedding: Embedding) -> RowGaussians:
        hierarchy, pattern = embedding.hierarchy, embedding.hierarchy.pattern
        start = self.features(embedding.theta) @ self.coefficients

        def score(offset: Array) -> Array:
            gradient = self.density.gradient(embedding.forward(start + offset)[0])
            return hierarchy.local_score(gradient).T

        differences = np.empty((pattern.n_colours, *start.T.shape))
        centre = score(0 * self.step) if hierarchy.gaussian else np.empty(start.T.shape)
        for colour, difference in enumerate(differences):
            moved = pattern.colours == colour
            above = score(self.step * moved)
            if hierarchy.gaussian:
                difference[:] = centre - above
            else:  # the average of the two sides aims the step at the mean, not the mode
                below = score(-self.step * moved)
                difference[:] = (below - above) / 2
                centre[moved] = (below[moved] + above[moved]) / 2
        entries = differences[pattern.colours[pattern.columns], pattern.rows]
        entries /= self.step[pattern.columns, None]
        usual = self.step**-2.0
        root = pattern.factoriser.factor(entries, usual * MIN_CURVATURE * (not hierarchy.gaussian), usual)
        move = root.solve_transposed(root.solve(centre)).T
        if not hierarchy.gaussian:  # where the curvature is low, a full step overshoots
            move /= np.maximum(np.abs(move) / self.max_move, 1)
        return RowGaussians(start + move, root)


def fit_conditional(hierarchy: Hierarchy, draws: Draws, density: Density) -> tuple[Conditional, ScoredPoints]:
    """Return the map of the locals, and the globals' points with marginal scores."""
    assert draws.gradient is not None
    theta = draws.x[:, hierarchy.globals]
    unbasis = None if hierarchy.basis is None else np.linalg.inv(hierarchy.basis)
    log_det = 0.0 if hierarchy.basis is None else np.linalg.slogdet(hierarchy.basis)[1]
    embedding = Embedding(hierarchy, unbasis, log_det, theta[:0])
    u, score = embedding.inverse(draws.x)[0], hierarchy.local_score(draws.gradient)
    centred = theta - theta.mean(0)
    denoised = u + score / (score.var(0) + 1e-300)  # by Stein's identity, it has the same mean
    slope = projector(centred) @ (denoised - denoised.mean(0))
    features = Features.of(theta, linear=hierarchy.gaussian)
    coefficients = projector(features(theta)) @ denoised
    # Mixed signs keep weak couplings that the pattern leaves out from adding up.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], u.shape[1])
    step = signs * conditional_widths(score[:: len(score) // MARGIN_DRAWS + 1])
    conditional = Conditional(density, embedding, features, coefficients, MAX_MOVE * u.std(0), step)
    return conditional, ScoredPoints(theta, draws.gradient[:, hierarchy.globals] + score @ slope.T)


def fit_local_margins(conditional: Conditional, draws: Draws) -> SinhArcsinh:
    """The skewness and tail weight that the Newton step leaves in each local."""
    draws = draws.thinned(MARGIN_DRAWS)
    assert draws.gradient is not None
    hierarchy = conditional.embedding.hierarchy
    embedding = replace(conditional.embedding, theta=draws.x[:, hierarchy.globals])
    gaussians = conditional.newton(embedding)
    z = gaussians.inverse(embedding.inverse(draws.x)[0])[0]
    score = gaussians.root.solve(hierarchy.local_score(draws.gradient).T).T
    return fit_one_step(ScoredPoints(z, score))
