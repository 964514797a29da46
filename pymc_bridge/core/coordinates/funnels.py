"""Straightens funnels that the model's graph does not show, as in a density that is only a function.

In a funnel, some linear combinations of the coordinates collapse as one log scale falls. The draws
show them roughly. Maximising the density at lower and lower scales then locates the neck exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from pymc_bridge.core.coordinates.offered import Parameterisation
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.hmc import DIFFERENCE_STEP
from pymc_bridge.core.numerics.optimise import hessian, maximise
from pymc_bridge.core.proposals.maps.affine import fit_moments
from pymc_bridge.core.proposals.maps.base import ScoredPoints

MAX_SIZE, DRAWS_PER_COORDINATE, N_DRAWS = 300, 10, 4000
MAX_FUNNELS = 6
# A scale is tried if one standard deviation of it moves the log density this much, and spans this much itself.
MIN_EFFECT, MIN_SPREAD = 1.0, 0.4
# Of a standard deviation or a variance; a precision has the opposite sign.
EXPONENTS = (1.0, 0.5)
# Gains in log likelihood for each draw: that a direction must bring, and a funnel in all.
MIN_DIRECTION_GAIN, MIN_GAIN = 0.01, 0.4
# How far below the draws the scale is held, in logs. Each depth locates the neck for the next.
DEPTHS = (1.0, 3.0, 5.0, 7.0)
OPTIMISER_STEPS = 25
# At this depth below the typical scale, a direction collapses if its curvature has this share of the expected gain.
CURVATURE_DEPTH, MIN_CURVATURE_SHARE = 4.0, 0.02
# In a straightened neck, the density falls alike over one width at every depth: to within this factor.
MAX_WIDTH_DRIFT = 3.0


@dataclass(frozen=True)
class Funnel:
    """x = u + (s - 1) (u - centre) @ read @ write, where s falls from 1 to 0 along one coordinate."""

    scale: int
    exponent: float
    knee: float  # where the data take over from the prior, and s levels off
    centre: Array
    read: Array  # (coordinate, direction)
    write: Array  # (direction, coordinate)

    def _log_shrinkage(self, x: Array) -> Array:
        return special.log_expit(2 * self.exponent * (x[:, [self.scale]] - self.knee)) / 2

    def to_original(self, u: Array, sign: int = 1) -> Array:
        return u + np.expm1(sign * self._log_shrinkage(u)) * ((u - self.centre) @ self.read) @ self.write

    def straightened(self, x: Array) -> Array:
        return self.to_original(x, -1)

    def pulled_back(self, density: Density) -> Density:
        def evaluate(u: Array, with_gradient: bool) -> tuple[Array, Array]:
            log_s, n_directions = self._log_shrinkage(u), len(self.write)
            values, gradient = density.evaluate(self.to_original(u), with_gradient)
            if with_gradient:
                along = gradient @ self.write.T
                stretch = np.exp(log_s[:, 0]) * (((u - self.centre) @ self.read) * along).sum(1) + n_directions
                gradient = gradient + np.expm1(log_s) * along @ self.read.T
                gradient[:, self.scale] -= self.exponent * np.expm1(2 * log_s[:, 0]) * stretch
            return values + n_directions * log_s[:, 0], gradient

        return density.reparameterised(evaluate, self.to_original)


def possible_funnels(draws: Draws) -> Iterator[Funnel]:
    """The log density rises down a neck, which points to the scale."""
    sample = draws.thinned(N_DRAWS)
    if not 1 < draws.size <= min(MAX_SIZE, len(sample) // DRAWS_PER_COORDINATE):
        return
    spreads = sample.x.std(0)
    effects = (sample.log_density - sample.log_density.mean()) @ (sample.x - sample.x.mean(0)) / spreads / len(sample)
    suspects = [i for i in np.argsort(-np.abs(effects)) if spreads[i] > MIN_SPREAD and abs(effects[i]) > MIN_EFFECT]
    for i in suspects[:2]:
        fits = [_fit(sample.x, int(i), -np.sign(effects[i]) * exponent) for exponent in EXPONENTS]
        yield from (funnel for gain, funnel in sorted(fits, key=lambda fit: -fit[0]) if gain > MIN_GAIN)


def _fit(x: Array, scale: int, exponent: float) -> tuple[float, Funnel]:
    """The funnel of largest likelihood, and its gain over one without a neck."""
    others, log_scale = np.delete(x, scale, axis=1), exponent * x[:, scale]
    affine, (y, _) = fit_moments(ScoredPoints(others, others))
    # Weighted by one over the squared scale, the collapsing directions have the least variance.
    weights = special.softmax(np.logaddexp(0, -2 * (log_scale - np.median(log_scale))))
    centre = weights @ y
    axes = np.linalg.svd((y - centre) * np.sqrt(weights[:, None]), full_matrices=False)[2]
    offsets = np.abs((y - centre) @ axes.T)
    # The likelihood is that of Laplace offsets, which long tails sway less than they do a Gaussian's.
    knees = np.median(log_scale) + np.arange(-1.0, 3.1, 0.5)
    log_widths = special.log_expit(2 * (log_scale - knees[:, None])) / 2
    gains = np.log(offsets.sum(0) / (np.exp(-log_widths) @ offsets)) - log_widths.mean(1, keepdims=True)
    best = (gains * (gains > MIN_DIRECTION_GAIN)).sum(1).argmax()
    collapsing = gains[best] > MIN_DIRECTION_GAIN
    centre = affine.forward(centre[None])[0][0]
    funnel = _along(axes[collapsing], affine.root, centre, scale, exponent, knees[best] / exponent)
    return gains[best, collapsing].sum(), funnel


def _along(axes: Array, root: Array, centre: Array, scale: int, exponent: float, knee: float) -> Funnel:
    """From orthonormal axes in the space of the other coordinates, whitened by a root of their covariance."""
    read, write = (
        np.insert(np.linalg.solve(root.T, axes.T), scale, 0, axis=0),
        np.insert(axes @ root.T, scale, 0, axis=1),
    )
    return Funnel(scale, exponent, knee, np.insert(centre, scale, 0), read, write)


def straighten(draws: Draws, density: Density) -> Parameterisation:
    """One funnel after another."""
    funnels: list[Funnel] = []
    draws, shear = draws.thinned(N_DRAWS), np.eye(draws.size)
    while len(funnels) < MAX_FUNNELS and (found := _next_funnel(draws, density, {funnel.scale for funnel in funnels})):
        funnels.append(found)
        density = found.pulled_back(density)
        draws = Draws.of_rows(found.straightened(draws.x), draws.chain, density)
        shear = _deviations(found, shear, draws.x.std(0))

    def convert(x: Array) -> Array:
        for funnel in funnels:
            x = funnel.straightened(x)
        return x @ shear

    return Parameterisation(_sheared(density, shear), convert) if funnels else Parameterisation(density, np.asarray)


def _next_funnel(draws: Draws, density: Density, known_scales: set[int]) -> Funnel | None:
    new = (
        _completed(funnel, draws.x, density) for funnel in possible_funnels(draws) if funnel.scale not in known_scales
    )
    return next(filter(None, (_located(funnel, draws.x, density) for funnel in new)), None)


def _sheared(density: Density, shear: Array) -> Density:
    unshear = np.linalg.inv(shear)
    log_det = np.linalg.slogdet(unshear)[1]

    def evaluate(v: Array, with_gradient: bool) -> tuple[Array, Array]:
        values, gradient = density.evaluate(v @ unshear, with_gradient)
        return values + log_det, gradient @ unshear.T if with_gradient else gradient

    return density.reparameterised(evaluate, lambda v: v @ unshear)


def _deviations(funnel: Funnel, shear: Array, spreads: Array) -> Array:
    """Replaces each local by its deviation from its location, so that its long tails lie along an axis.

    A location takes part in the deviations of many locals, and so is picked last.
    """
    read = funnel.read * spreads[:, None]
    norms = np.linalg.norm(read, axis=1)
    weights = np.where(norms > 1e-3 * norms.max(), norms, np.inf) ** -2.0
    locals_, shear = linalg.qr(read.T * weights, pivoting=True)[2][: len(funnel.write)], shear.copy()
    shear[:, locals_] = funnel.read @ np.linalg.inv(funnel.read[locals_])
    return shear


def _completed(funnel: Funnel, x: Array, density: Density) -> Funnel:
    """An outlier can hide a collapsing direction from the draws. The curvature in the neck shows them all."""
    scale, peak = funnel.scale, funnel.centre.copy()
    others = np.delete(np.arange(x.shape[1]), scale)
    for depth in np.arange(1, CURVATURE_DEPTH + 0.5):
        peak[scale], widths = np.median(x[:, scale]) - depth / funnel.exponent, x.std(0) * np.exp(-depth)
        smooth = density.differentiable(DIFFERENCE_STEP * widths)
        peak = maximise(smooth, peak[None], widths * (np.arange(len(peak)) != scale), OPTIMISER_STEPS, 1e-5)[0][0]
    precision = -hessian(smooth, peak, widths / 10, others)
    root = fit_moments(ScoredPoints(x[:, others], x[:, others]))[0].root
    if not np.isfinite(precision).all():
        return funnel
    curvatures, axes = np.linalg.eigh(root.T @ precision @ root)
    collapsing = curvatures > MIN_CURVATURE_SHARE * np.exp(2 * CURVATURE_DEPTH)
    # A kink, as in a Laplace prior, shows less curvature than it has.
    enough = collapsing.sum() > len(funnel.write)
    return _along(axes.T[collapsing], root, peak[others], scale, funnel.exponent, funnel.knee) if enough else funnel


def _located(funnel: Funnel, x: Array, density: Density) -> Funnel | None:
    """The funnel whose axis runs through the density's ridge deep in the neck. None if it has no such neck."""
    scale, n_directions = funnel.scale, len(funnel.write)
    # These coordinates do not collapse, and the ridge is linear in them.
    free = linalg.null_space(np.vstack([funnel.write, np.eye(x.shape[1])[scale]]))
    neck = x[np.sort(np.argsort(funnel.exponent * x[:, scale])[: len(x) // 4])]
    anchors = neck[np.linspace(0, len(neck) - 1, 2 * free.shape[1] + 4).astype(int)]
    widths, drops = ((funnel.straightened(neck) - funnel.centre) @ funnel.read).std(0), []
    start = np.quantile(funnel.exponent * neck[:, scale], 0.2)
    for depth in DEPTHS:
        anchors[:, scale] = (start - depth) / funnel.exponent
        anchors -= (anchors - funnel.centre) @ funnel.read @ funnel.write
        across = _across_neck(funnel, anchors, density).differentiable(np.r_[DIFFERENCE_STEP * widths, DIFFERENCE_STEP])
        starts = np.c_[np.zeros((len(anchors), n_directions)), np.arange(len(anchors))]
        ridge, heights = maximise(across, starts, np.r_[widths, 0], OPTIMISER_STEPS, 1e-5)
        drops.append(np.median(heights - across.value(ridge + np.r_[widths, 0] / np.sqrt(n_directions))))
        if not np.isfinite(drops[-1]):
            return None
        offsets = funnel.to_original(anchors + ridge[:, :-1] @ funnel.write) - funnel.centre
        fit = np.linalg.lstsq(np.c_[np.ones(len(offsets)), offsets @ free], offsets @ funnel.read)[0]
        funnel = replace(funnel, centre=funnel.centre + fit[0] @ funnel.write, read=funnel.read - free @ fit[1:])
    return funnel if 1 / MAX_WIDTH_DRIFT < drops[-1] / drops[1] < MAX_WIDTH_DRIFT else None


def _across_neck(funnel: Funnel, anchors: Array, density: Density) -> Density:
    """The density along the collapsing directions. A point's last coordinate is the number of its anchor."""
    straight = funnel.pulled_back(density)

    def whole(z: Array) -> Array:
        return anchors[np.nan_to_num(z[:, -1]).round().astype(int)] + z[:, :-1] @ funnel.write

    def evaluate(z: Array, with_gradient: bool) -> tuple[Array, Array]:
        values, gradient = straight.evaluate(whole(z), with_gradient)
        return values, np.c_[gradient @ funnel.write.T, np.zeros(len(z))] if with_gradient else gradient

    return straight.reparameterised(evaluate, whole)
