"""Exact symmetries. One copy of each mode is integrated, and counted once for every image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from pymc_bridge.core.density import Array, Density, batches
from pymc_bridge.core.draws import Draws
from pymc_bridge.errors import BridgeError

MAX_GROUP = 5040
# In nats. A prior that is only nearly symmetric leaves its modes to the search.
EXACT = 1e-7
# A symmetry must also hold at draws that are spread this many times as widely.
STRETCHES = (1.0, 2.0, 3.0, 5.0)
N_CHECKED = 64
# A swap exchanges modes if the density sinks this far, half way to the image of this share of the draws.
MIN_DEPTH, MIN_SHARE = 1.0, 0.25
# A wall that ignores a mode's correlations cuts off its tip, whose image is then an island that no proposal covers.
MAX_CORRELATED, RIDGE, N_REFITS = 100, 0.05, 3


@dataclass(frozen=True)
class Symmetry:
    """A finite group of linear maps, and the cell of points nearer to a centre than to its images.

    The cells tile the space and hold equal mass, whichever labels the chains happened to use.
    """

    inverses: Sequence[sparse.csr_array]  # the identity first
    directions: Array  # a point lies in the cell of the direction along which it reaches farthest

    def __len__(self) -> int:
        return len(self.inverses)

    def cell(self, x: Array) -> Array:
        return np.concatenate([(x[rows] @ self.directions.T).argmax(1) for rows in batches(len(x), len(self))])

    def inside(self, x: Array) -> Array:
        return self.cell(x) == 0

    def canonicalise(self, x: Array) -> Array:
        cells, canonical = self.cell(x), x.copy()
        for cell in np.unique(cells):
            canonical[cells == cell] = x[cells == cell] @ self.inverses[cell].T
        return canonical


def find_symmetry(draws: Draws, density: Density, swaps: Sequence[sparse.csr_array]) -> Symmetry | None:
    """The group of those `swaps` (maps that undo themselves) that exchange separate modes."""
    sample = draws.thinned(400)
    exact = _exact(swaps, sample.thinned(1), density)
    separating = [swap for swap in exact if _separates(swap, sample.thinned(N_CHECKED), density)]
    generators = _exact(separating, _stretched(sample.thinned(N_CHECKED), density), density) if separating else []
    if not generators:
        return None
    group, inverses = _closure(generators)

    def around(centre: Array, spread: Array | sparse.dia_array) -> Symmetry:
        pooled = sparse.csc_array(sum(g @ spread @ g.T for g in group))
        return Symmetry(inverses, spsolve(pooled, np.array([g @ centre for g in group]).T).T)

    widths = sparse.diags_array(draws.widths**2)
    symmetry = around(sample.x[sample.log_density.argmax()], widths)
    for _ in range(N_REFITS):
        x = symmetry.canonicalise(sample.x)
        covariance = np.cov(x.T) if 1 < draws.size <= MAX_CORRELATED else widths
        symmetry = around(x.mean(0), covariance + RIDGE * widths)
    return symmetry


def _exact(swaps: Sequence[sparse.csr_array], draws: Draws, density: Density) -> list[sparse.csr_array]:
    if not swaps:
        return []
    values = density.value(np.vstack([(swap @ draws.x.T).T for swap in swaps])).reshape(len(swaps), -1)
    same = np.isclose(values, draws.log_density, rtol=1e-11, atol=EXACT).all(1)
    return [swap for swap, keep in zip(swaps, same, strict=True) if keep]


def _separates(swap: sparse.csr_array, draws: Draws, density: Density) -> bool:
    """With one concave mode, the density half way to an image is never lower."""
    depths = draws.log_density - density.value((draws.x + draws.x @ swap.T) / 2)
    return bool(np.mean(depths > MIN_DEPTH) > MIN_SHARE)


def _stretched(draws: Draws, density: Density) -> Draws:
    """Points in the tails. Neighbouring draws share a mode, so their differences have its scale."""
    steps = np.diff(draws.x, axis=0, append=draws.x[-2:-1]) / np.sqrt(2)
    x = np.vstack([draws.x + (stretch - 1) * steps for stretch in STRETCHES])
    return Draws(x, density.value(x), None, np.zeros(len(x), int))


def _closure(generators: list[sparse.csr_array]) -> tuple[list[sparse.csr_array], list[sparse.csr_array]]:
    """All products of the generators, and their inverses."""
    size = generators[0].shape[0]
    marker = np.random.default_rng(0).integers(2**20, size=size).astype(float)  # whole, so sums are exact
    group, inverses = [sparse.eye_array(size, format="csr")], [sparse.eye_array(size, format="csr")]
    seen = {marker.tobytes()}
    for element, inverse in zip(group, inverses, strict=True):  # both grow meanwhile
        image = element @ marker
        for generator in generators:
            key = (generator @ image + 0.0).tobytes()
            if key not in seen:
                seen.add(key)
                group.append(generator @ element)
                inverses.append(inverse @ generator)
        if len(group) > MAX_GROUP:
            raise BridgeError(
                f"The posterior has more than {MAX_GROUP:,} mirror-image modes. Identify the labels or "
                "signs in the model, as with an ordered transform, and sample again."
            )
    return group, inverses
