"""Control variates: functions of a proposal point whose mean is known to be zero.

Each is a Hermite polynomial times the weight that a perfect fit would have under the heavy
tails. Regressing on them takes out the variance that those tails add, and the smooth part of
the misfit (Owen and Zhou 2000).
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from .density import Array
from .maps.tails import HeavyTails
from .reference import normal_log_density

MAX_DEGREE = 6
MAX_TERMS, POINTS_PER_TERM = 130, 25


@dataclass(frozen=True)
class Controls:
    values: Array  # (point, control)
    regression: Array  # (control, point)

    @classmethod
    def at(cls, z: Array, tails: HeavyTails) -> "Controls":
        x, log_det = tails.forward(z)
        weight = np.exp(normal_log_density(x) + log_det - normal_log_density(z))
        hermite = np.polynomial.hermite_e.hermevander(x, MAX_DEGREE).T
        terms = _degrees(x.shape[1], min(MAX_TERMS, len(x) // POINTS_PER_TERM))
        values = np.array([weight - 1, *(weight * np.prod([hermite[k, i] for i, k in term], 0) for term in terms)])
        centred = values - values.mean(1, keepdims=True)
        gram = centred @ centred.T
        return cls(values.T, np.linalg.inv(gram + 1e-9 * np.diag(gram.diagonal())) @ centred)

    def __call__(self, terms: Array) -> Array:
        """Terms with the same expectation, and less variance."""
        return terms - (self.values @ (self.regression @ terms.ravel())).reshape(terms.shape)


def _degrees(size: int, room: int) -> list[list[tuple[int, int]]]:
    """Each term's (coordinate, degree) pairs: all up to the total degree that fits, then pure powers."""
    total = max(degree for degree in range(MAX_DEGREE + 1) if degree == 0 or comb(size + degree, degree) <= room)
    factors = (f for degree in range(1, total + 1) for f in combinations_with_replacement(range(size), degree))
    terms = [[(i, f.count(i)) for i in dict.fromkeys(f)] for f in factors]
    terms += [[(i, degree)] for degree in range(total + 1, MAX_DEGREE + 1) for i in range(size)]
    return terms[:room]
