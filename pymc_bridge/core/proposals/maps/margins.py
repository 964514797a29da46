"""Skewed and heavy-tailed margins, by the sinh-arcsinh map of Jones and Pewsey (2009)."""

from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array
from pymc_bridge.core.proposals.maps.base import Composition, ScoredPoints, score_weight

# The map bends at this many standard deviations. Near the identity it then acts like the
# third and fourth cumulants over the bulk, and still has power-law tails.
KNEE = 2.0
# A step is linearised at the identity, so it may move a margin only this far (Fisher norm).
MAX_STEP = 0.4
SAFE_STEP, STEP_SHARES = 0.1, np.array([1, 0.5, 0.2])
# Another step must promise to take this much variance out of the log ratios.
MIN_GAIN = 1e-4


@dataclass(frozen=True)
class SinhArcsinh:
    shift: Array
    scale: Array
    skew: Array
    power: Array

    def forward(self, z: Array) -> tuple[Array, Array]:
        x, log_slopes = self.by_element(z)
        return x, log_slopes.sum(1)

    def by_element(self, z: Array) -> tuple[Array, Array]:
        y, slope = _bend(z, self.power, self.skew)
        return self.shift + self.scale * y, np.log(slope * self.scale)

    def inverse(self, x: Array) -> tuple[Array, Array]:
        z, slope = self._unbend(x)
        return z, np.log(self.scale).sum() - np.log(slope).sum(1)

    def log_likelihood(self, x: Array) -> Array:
        """The mean for each column, up to a constant."""
        z, slope = self._unbend(x)
        return (np.log(slope) - z * z / 2).mean(0) - np.log(self.scale)

    def pull(self, points: ScoredPoints) -> ScoredPoints:
        z, slope = self._unbend(points.x)
        y = (points.x - self.shift) / self.scale
        log_slope_change = y / (KNEE**2 + y**2) / slope - z / (KNEE**2 + z**2)
        return ScoredPoints(z, points.score * self.scale / slope + log_slope_change)

    def _unbend(self, x: Array) -> tuple[Array, Array]:
        return _bend((x - self.shift) / self.scale, 1 / self.power, -self.skew / self.power)


def _bend(z: Array, power: Array, skew: Array) -> tuple[Array, Array]:
    """KNEE sinh(power asinh(z / KNEE) + skew), and its derivative."""
    grown = np.exp(power * np.arcsinh(z / KNEE) + skew)
    shrunk = 1 / grown
    slope = (grown + shrunk) * (power * KNEE / 2) / np.sqrt(KNEE**2 + z * z)
    return (grown - shrunk) * (KNEE / 2), slope


def _parameter_scores(z: Array, score: Array, weight: Array | float) -> Array:
    """Gradients of the log likelihood in the four parameters at the identity, with Stein control variates."""
    radius, angle = np.sqrt(KNEE**2 + z * z), np.arcsinh(z / KNEE)
    pull, rest = z + weight * score, 1 - weight
    bend = radius * pull - rest * z / radius
    return np.stack([pull, z * pull - rest, bend, angle * bend - rest])


def _whitened_information() -> Array:
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    scores = _parameter_scores(nodes, nodes, 0.0)
    return np.linalg.inv(np.linalg.cholesky(scores * weights @ scores.T / weights.sum()))


WHITEN = _whitened_information()


def fit_margins(points: ScoredPoints, max_steps: int = 4) -> tuple[Composition, ScoredPoints]:
    """Stack near-identity maps, each one Fisher scoring step, until the margins are normal."""
    maps = []
    for _ in range(max_steps):
        step = _scoring_step(points)
        if (step**2).sum() < MIN_GAIN:
            break
        maps.append(_map_of(_shortened(step, points.x)))
        points = maps[-1].pull(points)
    return Composition(maps), points


def fit_one_step(points: ScoredPoints) -> SinhArcsinh:
    return _map_of(_shortened(_scoring_step(points), points.x))


def _scoring_step(points: ScoredPoints) -> Array:
    """The step in whitened parameters, shrunk by its own noise and capped."""
    scores = _parameter_scores(*points, score_weight(*points))
    scores = np.tensordot(WHITEN, scores, 1)
    step = scores.mean(1)
    signal = (step**2).sum(0) + 1e-300
    noise = scores.var(1).sum(0) / len(points.x)
    return step * np.clip(1 - noise / signal, 0, MAX_STEP / np.sqrt(signal))


def _shortened(step: Array, x: Array) -> Array:
    """Outliers can make a long step overshoot. It gets the length that is best for the likelihood."""
    long = np.linalg.norm(step, axis=0) > SAFE_STEP
    if long.any():
        sample = x[:: len(x) // 1000 + 1, long]
        fits = [_map_of(share * step[:, long]).log_likelihood(sample) for share in STEP_SHARES]
        step = step.copy()
        step[:, long] *= STEP_SHARES[np.argmax(fits, axis=0)]
    return step


def _map_of(step: Array) -> SinhArcsinh:
    """Finite parameters that move the centre and its slope just as the linearised step does.

    Shift and skew nearly cancel there, as do scale and power, so their second-order parts
    would otherwise swamp the step.
    """
    shift, log_scale, skew, log_power = WHITEN.T @ step
    scale = np.exp(log_scale) / np.cosh(skew)
    return SinhArcsinh(shift + KNEE * (skew - scale * np.sinh(skew)), scale, skew, np.exp(log_power))
