"""Local parameters given the global ones, by one Newton step on the density itself."""

from dataclasses import dataclass, replace

import numpy as np

from ..density import Array, Density
from ..draws import Draws, conditional_widths
from .base import Chain, Cloud, Map
from .margins import fit_margins
from .pattern import Pattern
from .precision import Root

# Where locals are not Gaussian their curvature can vanish. Below this share of its usual
# value it says nothing about their width, and the usual value stands in.
MIN_CURVATURE = 0.01
MARGIN_DRAWS = 400


@dataclass(frozen=True)
class Split:
    """Which coordinates are global and which local, and how the locals hang together."""

    name: str
    globals: Array
    locals: Array
    pattern: Pattern
    gaussian: bool  # whether the locals are exactly Gaussian given the globals
    basis: Array | None = None  # an orthogonal rotation of the scaled locals, times their scales

    @property
    def cost(self) -> int:
        """Gradient evaluations for one value of the globals."""
        return self.pattern.n_colours + 1 if self.gaussian else 2 * self.pattern.n_colours

    def local_score(self, gradient: Array) -> Array:
        score = gradient[:, self.locals]
        return score if self.basis is None else score @ self.basis


@dataclass(frozen=True)
class Embedding:
    """Puts locals, in the split's basis, beside fixed values of the globals."""

    split: Split
    unbasis: Array | None
    log_det: float
    theta: Array

    def forward(self, u: Array) -> tuple[Array, Array]:
        split = self.split
        x = np.empty((len(u), len(split.globals) + len(split.locals)))
        x[:, split.globals] = self.theta
        x[:, split.locals] = u if split.basis is None else u @ split.basis.T
        return x, np.full(len(x), self.log_det)

    def inverse(self, x: Array) -> tuple[Array, Array]:
        u = x[:, self.split.locals]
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
    intercept: Array
    slope: Array
    step: Array
    margins: Map = Chain()

    def given(self, theta: Array) -> Map:
        embedding = replace(self.embedding, theta=theta)
        return Chain([embedding, self.newton(embedding), self.margins])

    def newton(self, embedding: Embedding) -> RowGaussians:
        split, pattern = embedding.split, embedding.split.pattern
        start = self.intercept + embedding.theta @ self.slope

        def score(offset: Array) -> Array:
            gradient = self.density.gradient(embedding.forward(start + offset)[0])
            return split.local_score(gradient).T

        differences = np.empty((pattern.n_colours, *start.T.shape))
        centre = score(0 * self.step) if split.gaussian else np.empty(start.T.shape)
        for colour, difference in enumerate(differences):
            moved = pattern.colours == colour
            above = score(self.step * moved)
            if split.gaussian:
                difference[:] = centre - above
            else:  # the average of the two sides aims the step at the mean, not the mode
                below = score(-self.step * moved)
                difference[:] = (below - above) / 2
                centre[moved] = (below[moved] + above[moved]) / 2
        entries = differences[pattern.colours[pattern.columns], pattern.rows]
        entries /= self.step[pattern.columns, None]
        usual = self.step**-2.0
        root = pattern.factoriser.factor(entries, usual * MIN_CURVATURE * (not split.gaussian), usual)
        return RowGaussians(start + root.solve_transposed(root.solve(centre)).T, root)


def fit_conditional(split: Split, draws: Draws, density: Density) -> tuple[Conditional, Cloud]:
    """Return the map of the locals, and the globals' cloud with the locals' share taken out."""
    assert draws.gradient is not None
    theta = draws.x[:, split.globals]
    unbasis = None if split.basis is None else np.linalg.inv(split.basis)
    log_det = 0.0 if split.basis is None else np.linalg.slogdet(split.basis)[1]
    embedding = Embedding(split, unbasis, log_det, theta[:0])
    u, score = embedding.inverse(draws.x)[0], split.local_score(draws.gradient)
    centred = theta - theta.mean(0)
    denoised = u + score / (score.var(0) + 1e-300)  # by Stein's identity, it has the same mean
    slope = np.linalg.pinv(centred) @ denoised
    intercept = denoised.mean(0) - theta.mean(0) @ slope
    # Mixed signs keep weak couplings that the pattern leaves out from adding up.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], u.shape[1])
    step = signs * conditional_widths(score[:: len(score) // MARGIN_DRAWS + 1])
    conditional = Conditional(density, embedding, intercept, slope, step)
    if not split.gaussian:
        conditional = _with_margins(conditional, draws.thinned(MARGIN_DRAWS))
    return conditional, Cloud(theta, draws.gradient[:, split.globals] + score @ slope.T)


def _with_margins(conditional: Conditional, draws: Draws) -> Conditional:
    """Add the skewness and tail weight that the Newton step leaves in each local."""
    assert draws.gradient is not None
    split = conditional.embedding.split
    embedding = replace(conditional.embedding, theta=draws.x[:, split.globals])
    gaussians = conditional.newton(embedding)
    z = gaussians.inverse(embedding.inverse(draws.x)[0])[0]
    score = gaussians.root.solve(split.local_score(draws.gradient).T).T
    return replace(conditional, margins=fit_margins(Cloud(z, score), max_steps=1)[0])
