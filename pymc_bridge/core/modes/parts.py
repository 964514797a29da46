"""The peaks of a density that is a sum of parts, such as one for each discrete state.

A search of the sum cannot find them all: a broad part has no peak of its own under a narrow one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np
from scipy import special

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.search import OPTIMISER_STEPS, PEAK_DRAWS, PEAK_EFFORT, MissedPart, ModeHints
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.numerics.optimise import Laplace, laplace, maximise
from pymc_bridge.core.proposals.fits import MAX_CURVED
from pymc_bridge.core.proposals.mixture import StudentMixture, defended

# So many of the likeliest parts are examined, and so many of the others.
MAX_PARTS = 128
# A part is missed if it has more mass than the first, and more than the second times its share of the draws.
NOTABLE_SHARE, MISSED_RATIO = 1e-5, 10.0


def with_parts(
    hints: ModeHints, draws: Draws, part: Callable[[int], Density], shares: Array, rng: np.random.Generator
) -> ModeHints:
    """`shares` are the (draw, part) probabilities."""
    drawn = shares.mean(0)
    order = np.argsort(-drawn)
    examined = [*order[:MAX_PARTS].tolist(), *rng.permutation(order[MAX_PARTS:])[:MAX_PARTS].tolist()]
    starts = (draws.x[[shares[:, index].argmax(), rng.integers(len(draws))]] for index in examined)
    heights, peaks = zip(*map(_peak, map(part, examined), starts, repeat(draws.widths)), strict=True)
    log_masses = np.array([peak.log_mass for peak in peaks])
    measured = drawn.max() * np.exp(log_masses - log_masses[0])
    # Where Laplace's method fails, as in a funnel, only the heights can be compared.
    found = np.where(np.isnan(measured), drawn.max() * np.exp(np.subtract(heights, heights[0])), measured)
    is_missed = found > np.maximum(NOTABLE_SHARE, MISSED_RATIO * drawn[examined])
    missed = [
        MissedPart(measured[i], partial(_draws_near, peaks[i], part(examined[i]), rng))
        for i in np.argsort(-found)
        if is_missed[i]
    ]
    is_known = np.isfinite(log_masses[0]) and draws.size <= MAX_CURVED
    return replace(hints, missed=missed, mixture=_mixture(peaks, draws) if is_known else None)


def _peak(density: Density, starts: Array, widths: Array) -> tuple[float, Laplace]:
    smooth = density.differentiable(hmc.DIFFERENCE_STEP * widths)
    ends, heights = maximise(smooth, starts, widths, OPTIMISER_STEPS, 0.05)
    x, height = ends[heights.argmax()], heights.max()
    peak = laplace(smooth, x, widths) if np.isfinite(height) else Laplace(np.nan, widths, x)
    # Only a small model's mixture reads the matrix, and hundreds of large ones would take gigabytes.
    return height, peak if len(x) <= MAX_CURVED else peak._replace(precision=None)


def _draws_near(peak: Laplace, density: Density, rng: np.random.Generator) -> Array:
    return hmc.sample(density, peak.mean[None], peak.widths, rng, PEAK_DRAWS, PEAK_EFFORT).x


def _mixture(peaks: Sequence[Laplace], draws: Draws) -> StudentMixture:
    largest = np.nanmax([peak.log_mass for peak in peaks])
    log_masses, _, means, precisions = map(
        np.array, zip(*(peak for peak in peaks if peak.log_mass > largest + np.log(NOTABLE_SHARE)), strict=True)
    )
    return defended(special.softmax(log_masses), means, np.linalg.inv(precisions), draws.x, draws.widths)
