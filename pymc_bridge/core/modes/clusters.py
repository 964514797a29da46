"""Groups draws into modes."""

from collections.abc import Sequence

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws

# The distance between two groups' means over the sum of their spreads. One Gaussian gives 1.3.
MIN_SEPARATION = 1.85
MIN_DEPTH = 1.0
MIN_GROUP = 3
MIN_EMPTY = 6.0  # in conditional standard deviations
MAX_CHAIN_CONTRASTS = 16


def valley_depth(density: Density, start: Array, ends: Array) -> Array:
    """How far the log density sinks on the way to each of some points, below the best on either side."""
    values = density.value(np.linspace(start, ends, 17).reshape(-1, len(start))).reshape(17, -1)
    rims = np.minimum(np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1])
    return np.nan_to_num(rims - values, nan=0, posinf=np.inf).max(0)


def centre(x: Array, density: Density) -> Array:
    """The mean of some draws, or one of them where that is higher, as when they span several modes."""
    points = np.vstack([x.mean(0), x[:: len(x) // 8 + 1]])
    return points[density.value(points).argmax()]


def visited_modes(draws: Draws, density: Density, many: bool = False) -> list[Array]:
    """The draws of each mode: split repeatedly at gaps where the density has a valley.

    A row of `many` modes has no two clear groups, and is split at its empty stretches too.
    """
    sample = draws.thinned(max(200, 2**16 // draws.size))
    views = np.hstack([sample.x, sample.x @ _chain_contrasts(sample).T])
    pending, modes = [np.arange(len(sample))], []
    while pending:
        rows = pending.pop()
        for low in _gaps(views[rows]) + (_empty_stretch(sample.x[rows] / draws.widths) if many else []):
            sides = [rows[low], rows[~low]]
            if valley_depth(density, *(centre(sample.x[side], density) for side in sides))[0] > MIN_DEPTH:
                pending += sides
                break
        else:
            modes.append(sample.x[rows])
    return modes


def _chain_contrasts(draws: Draws) -> Array:
    """Directions in which chains differ. Modes may lie apart there and in no single coordinate."""
    means = [draws.x[draws.chain == chain].mean(0) for chain in np.unique(draws.chain)[:MAX_CHAIN_CONTRASTS]]
    return (np.array(means)[1:] - means[0]) / draws.widths**2


def _gaps(views: Array, at_most: int = 3) -> list[Array]:
    """Masks of the lower group, for the columns that fall most clearly into two."""
    n = len(views)
    if n < 4 * MIN_GROUP:
        return []
    ordered = np.sort(views.T, axis=1)
    centred = ordered - ordered.mean(1, keepdims=True)
    sums, squares = centred.cumsum(1), (centred**2).cumsum(1)
    counts = np.arange(MIN_GROUP, n - MIN_GROUP + 1)
    count = counts[(sums[:, counts - 1] ** 2 / (counts * (n - counts))).argmax(1)]
    columns = np.arange(len(ordered))
    total, square = sums[columns, count - 1], squares[columns, count - 1]
    low, high = total / count, -total / (n - count)
    spreads = np.sqrt(np.abs([square / count - low**2, (squares[:, -1] - square) / (n - count) - high**2]))
    separation = np.nan_to_num((high - low) / spreads.sum(0))
    best = [i for i in np.argsort(-separation)[:at_most] if separation[i] > MIN_SEPARATION]
    masks = [views[:, i] <= ordered[i, count[i] - 1] for i in best]
    return [mask for mask in masks if not mask.all()]


def _empty_stretch(x: Array) -> list[Array]:
    """The mask of the draws below the wide gap that is nearest to the middle, if there is one."""
    ordered = np.sort(x, axis=0)
    ranks, columns = np.nonzero(np.diff(ordered, axis=0)[MIN_GROUP - 1 : 1 - MIN_GROUP] > MIN_EMPTY)
    nearest = np.argsort(np.abs(ranks + MIN_GROUP - len(x) / 2))[:1]
    return [x[:, columns[i]] <= ordered[ranks[i] + MIN_GROUP - 1, columns[i]] for i in nearest]


def nearest_mode(x: Array, modes: Sequence[Array], widths: Array) -> Array:
    """For each point, the mode from which it lies the fewest standard deviations."""
    scores = ((x - own.mean(0)) / np.sqrt(own.var(0) + widths**2 / len(own)) for own in modes)
    return np.argmin([np.einsum("ij,ij->i", z, z) for z in scores], axis=0)
