"""Many one-dimensional integrals or sums at once. A function maps (node, integrand) values to their logs."""

from collections.abc import Callable

import numpy as np
from scipy import special

from pymc_bridge.core.density import Array

LogFunction = Callable[[Array], Array]

# Nodes are centre + scale * sinh(t), for t up to this.
REACH = 20.0
N_SCOUTS, N_NODES, MAX_NODES, MAX_ELEMENTS = 101, 401, 13_000, 2**19
TOLERANCE = 1e-8
# With more of the mass than this at the last nodes, an integral diverges.
MAX_END_SHARE = 1e-7
# Whole numbers up to ten million: every one up to 30, and then 3% apart.
OFFSETS = np.unique(np.round(16 * np.sinh(np.arange(0, 14, 0.03))))


def log_integrals(log_f: LogFunction, start: Array) -> tuple[Array, Array]:
    """Over the real line, with their errors, by the trapezoid rule. The integrands are positive at `start`."""
    centre, scale = _locate(log_f, start)
    n_nodes = N_NODES
    while True:
        t, step = np.linspace(-REACH, REACH, n_nodes, retstep=True)
        terms = log_f(centre + scale * np.sinh(t)[:, None]) + np.log(step * scale * np.cosh(t)[:, None])
        fine, half, quarter = (special.logsumexp(terms[::k], 0) + np.log(k) for k in (1, 2, 4))
        converges = terms[[0, -1]].max(0) - fine < np.log(MAX_END_SHARE)
        errors = np.where(converges, np.maximum(np.abs(fine - half), np.abs(half - quarter) / 8), 0)
        n_nodes = 2 * n_nodes - 1
        if errors.max() < TOLERANCE or n_nodes > min(MAX_NODES, MAX_ELEMENTS / len(start)):
            return np.where(converges, fine, np.inf), errors


def _locate(log_f: LogFunction, start: Array) -> tuple[Array, Array]:
    """The peak of each integrand, and the median distance of its mass from there."""
    offsets, columns = np.sinh(np.linspace(-REACH, REACH, N_SCOUTS))[:, None], np.arange(len(start))
    centre, scale = start, 1e-4 * np.abs(start) + 1e-4
    for _ in range(3):
        values = log_f(centre + scale * offsets)
        outward = np.argsort(np.abs(offsets[:, 0]), kind="stable")  # of equal heights, the nearest wins
        shares = special.softmax(values + np.log1p(offsets**2) / 2, 0)[outward].cumsum(0)
        distance = scale * np.maximum(np.abs(offsets[outward, 0][(shares > 0.5).argmax(0)]), 0.01)
        centre, scale = (centre + scale * offsets)[outward][values[outward].argmax(0), columns], distance
    return centre, scale


def log_sums(log_f: LogFunction, start: Array, ranges: list[tuple[float, float]]) -> Array:
    """Over the whole numbers in each of some ranges, to a part in a thousand. Those near 0 and `start` all count."""
    around = np.concatenate([-OFFSETS[:0:-1], OFFSETS])[:, None]
    nodes = np.sort(np.vstack([start + around, np.broadcast_to(OFFSETS[:, None], (len(OFFSETS), len(start)))]), 0)
    values, totals = log_f(nodes), []
    for low, high in ranges:
        inside = (low <= nodes) & (nodes <= high)
        clipped = np.clip(nodes, low - 1, high + 1)
        weights = (np.vstack([clipped[1:], clipped[-1:]]) - np.vstack([clipped[:1], clipped[:-1]])) / 2
        totals.append(special.logsumexp(np.where(inside & (weights > 0), values + np.log(weights), -np.inf), 0))
    return np.array(totals)
