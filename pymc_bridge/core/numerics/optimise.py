"""Maximises a density from many points at once, and measures the peaks."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from pymc_bridge.core.density import Array, Density, batches

MAX_LAPLACE = 1500
MEMORY = 6
SUFFICIENT_RISE = 1e-4


def maximise(
    density: Density, starts: Array, widths: Array, max_steps: int, tolerance: float = 1e-3, budget: float = np.inf
) -> tuple[Array, Array]:
    """L-BFGS, one evaluation a step and `budget` in all. SciPy's takes one start at a time, which is far slower."""
    x = starts.copy()
    value, gradient = density(x, True)
    slope = gradient * widths
    moves, changes = np.zeros((2, MEMORY, *x.shape))
    weights, shrink = np.zeros((MEMORY, len(x))), np.ones(len(x))
    scale = np.minimum(1, 10 * np.sqrt(x.shape[1] / _dot(slope, slope)))
    active = np.flatnonzero(np.isfinite(value) & np.isfinite(slope).all(1))
    for step in range(max_steps):
        if not active.size or (budget := budget - active.size) < len(x):
            break
        newest_first = (step - 1 - np.arange(min(step, MEMORY))) % MEMORY
        history = [(moves[k, active], changes[k, active], weights[k, active]) for k in newest_first]
        move = _direction(slope[active], scale[active], history) * shrink[active, None]
        promised = _dot(move, slope[active])
        new_value, gradient = density(x[active] + move * widths, True)
        change = slope[active] - gradient * widths
        rose = (new_value >= value[active] + SUFFICIENT_RISE * promised) & np.isfinite(change).all(1)
        curved = rose & (_dot(move, change) > 0)
        slot, learnt, gained = step % MEMORY, active[curved], active[rose]
        moves[slot, learnt], changes[slot, learnt] = move[curved], change[curved]
        weights[slot, learnt] = 1 / _dot(move, change)[curved]
        scale[learnt] = (_dot(move, change) / _dot(change, change))[curved]
        x[gained] += move[rose] * widths
        value[gained], slope[gained] = new_value[rose], slope[gained] - change[rose]
        settled = np.abs(promised) < tolerance * np.minimum(shrink[active], 1)
        settled &= _dot(slope[active], slope[active]) < 100 * tolerance * x.shape[1]
        shrink[active] = np.where(curved, np.minimum(1, 4 * shrink[active]), shrink[active] * np.where(rose, 3, 0.2))
        active = active[~settled]
    return x, value


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def _direction(slope: Array, scale: Array, history: list[tuple[Array, Array, Array]]) -> Array:
    shares = []
    for move, change, weight in history:
        shares.append(weight * _dot(move, slope))
        slope = slope - shares[-1][:, None] * change
    direction = slope * scale[:, None]
    for (move, change, weight), share in zip(reversed(history), reversed(shares), strict=True):
        direction += (share - weight * _dot(change, direction))[:, None] * move
    return direction


class Laplace(NamedTuple):
    """The Gaussian that fits a peak."""

    log_mass: float  # NaN where the point is no peak, as on the way down a funnel
    widths: Array  # of each coordinate, given the others
    mean: Array
    precision: Array | None = None


def laplace(density: Density, peak: Array, widths: Array) -> Laplace:
    unknown = Laplace(np.nan, widths, peak)
    if len(peak) > MAX_LAPLACE:
        return unknown
    precision = -hessian(density, peak, widths * 1e-4, np.arange(len(peak)))
    root, failed = linalg.lapack.dpotrf(precision, lower=True)
    (value,), (gradient,) = density(peak[None], True)
    if failed or not np.isfinite(root).all():
        return unknown
    newton = linalg.cho_solve((root, True), gradient, check_finite=False)
    widths = precision.diagonal() ** -0.5
    if not newton @ gradient < 4 + len(peak) / 10:
        return unknown._replace(widths=widths)
    log_mass = value + len(peak) / 2 * np.log(2 * np.pi) - np.log(root.diagonal()).sum()
    return Laplace(float(log_mass), widths, peak + newton, precision)


def hessian(density: Density, point: Array, steps: Array, coordinates: Array) -> Array:
    """The Hessian among some coordinates, by forward differences of the gradient."""
    centre = density.gradient(point[None])

    def rows(part: slice) -> Array:
        moved = coordinates[part]
        points = np.tile(point, (len(moved), 1))
        points[np.arange(len(moved)), moved] += steps[moved]
        return (density.gradient(points) - centre)[:, coordinates] / steps[moved, None]

    matrix = np.vstack(density.map(rows, batches(len(coordinates), len(point))))
    return (matrix + matrix.T) / 2
