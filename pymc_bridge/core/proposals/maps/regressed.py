"""Dense locals given a few globals, by regression. It costs no evaluations of the density."""

from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.maps.affine import fit_informed
from pymc_bridge.core.proposals.maps.base import Map, ScoredPoints, score_weight
from pymc_bridge.core.proposals.maps.features import Features, Regression, projector
from pymc_bridge.core.proposals.maps.margins import SinhArcsinh, fit_one_step

N_ROUNDS = 3
MAX_LOG_SCALE, MAX_SCALE_STEP = 2.0, 0.5


@dataclass(frozen=True)
class RegressedLocals:
    """locals = location + outer scales * basis @ (inner scales * z). All but the basis vary with the globals."""

    globals: Array
    locals: Array
    features: Features
    coefficients: Array  # (location or log outer scale or log inner scale, feature, local)
    basis: Array
    unbasis: Array
    log_det: float

    def given(self, theta: Array) -> Map:
        location, *log_scales = self.features(theta) @ self.coefficients
        outer, inner = np.clip(log_scales, -MAX_LOG_SCALE, MAX_LOG_SCALE)
        return _Given(self, theta, location, np.exp(outer), np.exp(inner), self.log_det + (outer + inner).sum(1))


@dataclass(frozen=True)
class _Given:
    fit: RegressedLocals
    theta: Array
    location: Array
    outer: Array
    inner: Array
    log_det: Array

    def forward(self, z: Array) -> tuple[Array, Array]:
        x = np.empty((len(z), z.shape[1] + self.theta.shape[1]))
        x[:, self.fit.globals] = self.theta
        x[:, self.fit.locals] = self.location + self.outer * ((self.inner * z) @ self.fit.basis.T)
        return x, self.log_det

    def inverse(self, x: Array) -> tuple[Array, Array]:
        return ((x[:, self.fit.locals] - self.location) / self.outer) @ self.fit.unbasis.T / self.inner, self.log_det


def fit_regressed(globals_: Array, draws: Draws) -> tuple[RegressedLocals, SinhArcsinh, ScoredPoints]:
    """The conditional, the margins that it leaves, and the globals with their marginal scores.

    By Stein's identity the scores cancel most of the noise in each regression.
    """
    assert draws.gradient is not None
    locals_ = np.setdiff1d(np.arange(draws.size), globals_)
    theta, u, score = draws.x[:, globals_], draws.x[:, locals_], draws.gradient[:, locals_]
    features = Features.of(theta)
    design = features(theta)
    regress = Regression.on(design)

    def scales(coefficients: Array) -> Array:
        return np.exp(np.clip(design @ coefficients, -MAX_LOG_SCALE, MAX_LOG_SCALE))

    def scale_step(parts: Array) -> Array:
        """It is linearised, so it has to stay short."""
        step = regress(np.clip(parts, -3, 3))
        return step / np.maximum(np.abs(design @ step).max(0) / MAX_SCALE_STEP, 1)

    location = np.zeros((design.shape[1], len(locals_)))
    log_outer, log_inner = np.zeros_like(location), np.zeros_like(location)
    location[: 1 + len(globals_)] = projector(design[:, : 1 + len(globals_)]) @ u
    for _ in range(N_ROUNDS):
        outer = scales(log_outer)
        residual, scaled_score = (u - design @ location) / outer, score * outer
        basis, unbasis = _principal_axes(residual, scaled_score)
        z, z_score = residual @ unbasis.T, scaled_score @ basis
        log_outer += scale_step(_own_scale_step(residual, scaled_score, basis, unbasis))
        # The step is shrunk along the principal axes, where its noise is independent and stiff directions stay exact.
        step = ((z + score_weight(z, z_score) * z_score) @ basis.T) * outer
        location += regress(step @ unbasis.T) @ basis.T
    outer = scales(log_outer)
    residual, scaled_score = (u - design @ location) / outer, score * outer
    basis, unbasis = _principal_axes(residual, scaled_score)
    z, z_score = residual @ unbasis.T, scaled_score @ basis
    for _ in range(N_ROUNDS):
        inner_z, inner_score = z / scales(log_inner), z_score * scales(log_inner)
        log_inner += scale_step((inner_z**2 - 1 + score_weight(inner_z, inner_score) * (1 + z * z_score)) / 2)
    margins = fit_one_step(ScoredPoints(z / scales(log_inner), z_score * scales(log_inner)))
    log_det = float(np.linalg.slogdet(basis)[1])
    fit = RegressedLocals(
        globals_, locals_, features, np.array([location, log_outer, log_inner]), basis, unbasis, log_det
    )
    slope = projector(theta - theta.mean(0)) @ (design @ location - u.mean(0))
    return fit, margins, ScoredPoints(theta, draws.gradient[:, globals_] + score @ slope.T)


def _principal_axes(x: Array, score: Array) -> tuple[Array, Array]:
    """A root of the covariance whose columns are those of the correlation's eigenvectors, and its inverse."""
    root = fit_informed(ScoredPoints(x, score))[0].root
    sd = np.linalg.norm(root, axis=1)
    vectors, lengths, _ = np.linalg.svd(root / sd[:, None])
    return sd[:, None] * vectors * lengths, (vectors / lengths).T / sd


def _own_scale_step(residual: Array, score: Array, basis: Array, unbasis: Array) -> Array:
    """Each draw's part in a Fisher scoring step for the log of each local's own scale."""
    precision = unbasis.T @ unbasis
    expected = residual @ precision
    information = 1 + precision.diagonal() * (basis**2).sum(1)
    return (residual * expected - 1 + score_weight(expected, score) * (1 + residual * score)) / information
