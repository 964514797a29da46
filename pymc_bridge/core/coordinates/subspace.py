"""The part of a space in which some coordinates are fixed and some linear contrasts are bounded, without walls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse, stats

from pymc_bridge.core.coordinates.bounds import Bounds
from pymc_bridge.core.density import Array, Density, batches

# Margins are probed this many standard deviations from the draws.
PROBE_DISTANCES = np.geomspace(0.1, 1e4, 31)
NEGLIGIBLE = 1e-9


class Slab(NamedTuple):
    """low < x @ row < high"""

    row: Array
    low: float
    high: float


def find_slabs(
    margins: Callable[[Array], Array], x: Array, columns: Array, rng: np.random.Generator
) -> tuple[list[Slab], bool]:
    """Independent slabs in which (point, margin) values are positive, and whether they are all the restriction.

    `x` are typical points, and only its `columns` may vary.
    """
    slabs: list[Slab] = []
    is_all = True
    for half in _half_spaces(margins, x, columns, rng):
        parallel = [i for i, slab in enumerate(slabs) if half and np.allclose(slab.row, half.row)]
        if half and parallel:
            other = slabs[parallel[0]]
            slabs[parallel[0]] = Slab(half.row, max(half.low, other.low), min(half.high, other.high))
        elif half and np.linalg.matrix_rank([half.row, *(slab.row for slab in slabs)]) > len(slabs):
            slabs.append(half)
        else:
            is_all = False
    return slabs, is_all


def _half_spaces(
    margins: Callable[[Array], Array], x: Array, columns: Array, rng: np.random.Generator
) -> Iterator[Slab | None]:
    """A margin is one if it is linear, or changes sign once along the only coordinate that it reads."""
    base, steps = x[0], np.where(np.isin(np.arange(x.shape[1]), columns), x.std(0), 0)
    at_base = margins(base[None])[0]
    moves = sparse.diags_array(steps).tocsr()[columns]
    changes = np.vstack([margins(base + moves[rows].toarray()) - at_base for rows in batches(len(columns), len(base))])
    far = base + np.repeat(PROBE_DISTANCES, 4)[:, None] * steps * rng.standard_normal(
        (4 * len(PROBE_DISTANCES), len(base))
    )
    at_far = margins(far)
    for i, change in enumerate(changes.T):
        row, reads = np.zeros(len(base)), np.abs(change) > NEGLIGIBLE * np.abs(change).max(initial=0)
        row[columns[reads]] = change[reads] / steps[columns[reads]]
        half = None
        if reads.any() and np.allclose(
            at_far[:, i] - at_base[i], (far - base) @ row, 1e-6, 1e-6 * np.abs(change).max()
        ):
            half = Slab(row, base @ row - at_base[i], np.inf)
        elif reads.sum() == 1:
            half = _threshold(lambda points, i=i: margins(points)[:, i], base, np.sign(row), steps)  # type: ignore[misc]
        known = np.isfinite(at_far[:, i])
        yield _normalised(half) if half and ((far @ half.row > half.low) == (at_far[:, i] > 0))[known].all() else None


def _threshold(margin: Callable[[Array], Array], base: Array, row: Array, steps: Array) -> Slab | None:
    offsets = np.r_[-PROBE_DISTANCES[::-1], PROBE_DISTANCES] * (steps @ np.abs(row))
    inside = margin(base + offsets[:, None] * row) > 0
    if (crossings := np.flatnonzero(np.diff(inside))).size != 1 or not inside[-1]:
        return None
    root = optimize.bisect(lambda t: margin((base + t * row)[None])[0], *offsets[crossings[0] :][:2], xtol=1e-14)
    return Slab(row, base @ row + root, np.inf)


def _normalised(half: Slab) -> Slab:
    """With 1 as the first entry that is not 0, so that parallel rows are equal."""
    first = half.row[np.flatnonzero(half.row)[0]]
    return Slab(half.row / first, *sorted([half.low / first, half.high / first]))


@dataclass(frozen=True)
class Subspace:
    """Its points leave out the fixed coordinates. Each slab's contrast replaces one coordinate, and is unbounded."""

    fixed: Array  # a value for each coordinate of the whole space, or NaN
    slabs: list[Slab]

    @cached_property
    def kept(self) -> Array:
        return np.flatnonzero(np.isnan(self.fixed))

    @cached_property
    def _rows(self) -> Array:
        return np.reshape([slab.row[self.kept] for slab in self.slabs], (len(self.slabs), len(self.kept)))

    @cached_property
    def _pivots(self) -> Array:
        return linalg.qr(self._rows, pivoting=True, mode="r")[1][: len(self.slabs)] if self.slabs else np.zeros(0, int)

    @cached_property
    def _inverse(self) -> tuple[Array, Array]:
        """Of the rows at the pivots; and the rows without the pivots."""
        rest = self._rows.copy()
        rest[:, self._pivots] = 0
        return np.linalg.inv(self._rows[:, self._pivots]), rest

    @cached_property
    def bounds(self) -> Bounds:
        lower, upper = np.full((2, len(self.kept)), [[-np.inf], [np.inf]])
        lower[self._pivots], upper[self._pivots] = ([slab[end] for slab in self.slabs] for end in (1, 2))
        return Bounds(lower, upper)

    def to_whole(self, u: Array) -> Array:
        return self._from_contrasts(self.bounds.constrain(u))

    def _from_contrasts(self, y: Array) -> Array:
        (inverse, rest), x = self._inverse, np.tile(self.fixed, (len(y), 1))
        x[:, self.kept] = y
        x[:, self.kept[self._pivots]] = (y[:, self._pivots] - y @ rest.T) @ inverse.T
        return x

    def pulled_back(self, density: Density) -> Density:
        (inverse, rest), pivots = self._inverse, self._pivots
        log_det = np.linalg.slogdet(inverse)[1]

        def evaluate(y: Array, with_gradient: bool) -> tuple[Array, Array]:
            values, gradient = density.evaluate(self._from_contrasts(y), with_gradient)
            if not (with_gradient and density.has_gradient):
                return values + log_det, gradient
            gradient = gradient[:, self.kept]
            gradient[:, pivots] = gradient[:, pivots] @ inverse
            return values + log_det, gradient - gradient[:, pivots] @ rest

        return self.bounds.unconstrained(density.reparameterised(evaluate, self._from_contrasts))

    def nearest(self, x: Array, rng: np.random.Generator, regress: Array | None = None) -> Array:
        """Points of the subspace, from a sample of the whole space. A contrast outside its slab is drawn anew.

        With `regress`, a mask of the fixed coordinates, the others follow those and the contrasts as in a Gaussian.
        """
        y, pivots, (lower, upper) = x[:, self.kept], self._pivots, (self.bounds.lower, self.bounds.upper)
        old = y @ self._rows.T
        new = old.copy()
        for contrast, low, high in zip(new.T, lower[pivots], upper[pivots], strict=True):
            outside, mean, sd = (
                ~((low < contrast) & (contrast < high)),
                np.nanmedian(contrast),
                stats.iqr(contrast) + 1e-300,
            )
            law = stats.truncnorm((low - mean) / sd, (high - mean) / sd, mean, sd)
            contrast[outside] = law.rvs(outside.sum(), random_state=rng)
        if regress is not None:
            before, after = np.hstack([x[:, regress], old]), np.hstack([np.tile(self.fixed[regress], (len(x), 1)), new])
            y = y + (after - before) @ np.linalg.lstsq(before - before.mean(0), y - y.mean(0))[0]
        y[:, pivots] = new
        return self.bounds.unconstrain(y)
