"""What every map has in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pymc_bridge.core.density import Array


class Map(Protocol):
    """Both directions return log |dx/dz| for each row beside the mapped rows."""

    def forward(self, z: Array) -> tuple[Array, Array]: ...

    def inverse(self, x: Array) -> tuple[Array, Array]: ...


class ScoredPoints(NamedTuple):
    """Points, and an unbiased estimate of the log density's gradient at each (zero if unknown)."""

    x: Array
    score: Array


MapFitter = Callable[[ScoredPoints], tuple[Map, ScoredPoints]]


@dataclass(frozen=True)
class Composition:
    """Maps in a row, the one nearest to x first."""

    maps: Sequence[Map] = ()

    def forward(self, z: Array) -> tuple[Array, Array]:
        return _through([step.forward for step in reversed(self.maps)], z)

    def inverse(self, x: Array) -> tuple[Array, Array]:
        return _through([step.inverse for step in self.maps], x)


def _through(steps: list[Callable[[Array], tuple[Array, Array]]], x: Array) -> tuple[Array, Array]:
    total = np.zeros(len(x))
    for step in steps:
        x, log_det = step(x)
        total += log_det
    return x, total


def fit_composition(fits: Sequence[MapFitter], points: ScoredPoints) -> Composition:
    maps = []
    for fit in fits:
        fitted, points = fit(points)
        maps.append(fitted)
    return Composition(maps)


def score_weight(z: Array, score: Array) -> Array:
    """The multiple of the score that best cancels the noise in averages of z, by column.

    Stein's identity gives the scores a mean of zero, so adding them to a maximum likelihood
    equation leaves its solution alone. The weight is 1 at a perfect fit, which then has no
    noise at all, and 0 without gradients.
    """
    power = np.einsum("i...,i...->...", score, score) + 1e-300
    return np.clip(-np.einsum("i...,i...->...", z, score) / power, 0, 1)
