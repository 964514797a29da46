"""Groups draws into modes, and cuts the space into one region for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.maps.affine import Affine, covariance, gaussian

# The distance between two groups' means over the sum of their spreads. One Gaussian gives 1.3.
MIN_SEPARATION = 1.85
MIN_DEPTH = 1.0
MIN_GROUP = 3
MAX_FULL_SHAPE = 50
MAX_CHAIN_CONTRASTS = 16


def valley_depth(density: Density, start: Array, end: Array) -> float:
    """How far the log density sinks between two points, below the best on either side."""
    values = density.value(np.linspace(start, end, 17))
    rims = np.minimum(np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1])
    return float(np.nan_to_num(rims - values, nan=0, posinf=np.inf).max())


def visited_modes(draws: Draws, density: Density) -> list[Array]:
    """The draws of each mode: split again and again at gaps where the density has a valley."""
    sample = draws.thinned(max(200, 2**16 // draws.size))
    views = np.hstack([sample.x, sample.x @ _chain_contrasts(sample).T])
    pending, modes = [np.arange(len(sample))], []
    while pending:
        rows = pending.pop()
        for low in _gaps(views[rows]):
            sides = [rows[low], rows[~low]]
            if valley_depth(density, *(sample.x[side].mean(0) for side in sides)) > MIN_DEPTH:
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


@dataclass(frozen=True)
class Partition:
    """A point belongs to the mode from which it lies the fewest standard deviations."""

    shapes: Sequence[Affine | tuple[Array, Array]]

    @classmethod
    def around(cls, modes: Sequence[Array], widths: Array) -> "Partition":
        def shape(x: Array) -> Affine | tuple[Array, Array]:
            if x.shape[1] <= min(MAX_FULL_SHAPE, len(x) / 10):
                return gaussian(x.mean(0), covariance(x))
            return x.mean(0), np.sqrt(x.var(0) + widths**2 / len(x))

        return cls([shape(x) for x in modes])

    def region(self, x: Array) -> Array:
        scores = (s.inverse(x)[0] if isinstance(s, Affine) else (x - s[0]) / s[1] for s in self.shapes)
        return np.argmin([np.einsum("ij,ij->i", z, z) for z in scores], axis=0)
