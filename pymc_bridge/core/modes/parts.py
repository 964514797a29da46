"""Finds the mass that the draws lack in a density that is a sum of parts, such as one for each discrete state."""

from collections.abc import Callable

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.search import MAX_LAPLACE, OPTIMISER_STEPS, PEAK_DRAWS, PEAK_EFFORT
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.numerics.optimise import laplace, maximise

MAX_PARTS, MAX_SEEDS, N_STARTS = 128, 12, 2
# A part with less than the first share of the draws is examined. It is missed if it has more mass than the second,
# and more than the third times its share of the draws.
RARE_SHARE, NOTABLE_SHARE, MISSED_RATIO = 0.01, 1e-5, 10.0


def missed_parts(draws: Draws, part: Callable[[int], Density], shares: Array, rng: np.random.Generator) -> list[Array]:
    """Draws of each such part. `shares` are the parts' probabilities at the draws.

    A search of the sum cannot find them all: a broad part has no peak of its own under a narrow one.
    """

    def peak(index: int) -> tuple[Array, float, float, Array]:
        smooth = part(index).differentiable(hmc.DIFFERENCE_STEP * draws.widths)
        ends, heights = maximise(smooth, draws.thinned(N_STARTS).x, draws.widths, OPTIMISER_STEPS, 0.05)
        x, height = ends[heights.argmax()], heights.max()
        found = laplace(smooth, x, draws.widths) if np.isfinite(height) and len(x) <= MAX_LAPLACE else None
        return x, height, *(found or (np.nan, draws.widths))

    rare = rng.permutation(np.flatnonzero(shares < RARE_SHARE))[:MAX_PARTS]
    if not rare.size:
        return []
    _, main_height, main_log_mass, _ = peak(int(shares.argmax()))
    missed = []
    for index in rare.tolist():
        x, height, log_mass, widths = peak(index)
        # Where Laplace's method fails, as in a funnel, only the heights can be compared.
        share = shares.max() * np.exp(np.nan_to_num(log_mass - main_log_mass, nan=height - main_height))
        if share > max(NOTABLE_SHARE, MISSED_RATIO * shares[index]):
            missed.append((share, index, x, widths))
    largest = sorted(missed, key=lambda found: -found[0])[:MAX_SEEDS]
    return [hmc.sample(part(i), x[None], widths, rng, PEAK_DRAWS, PEAK_EFFORT).x for _, i, x, widths in largest]
