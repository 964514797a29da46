"""Control variates: functions of a proposal point whose mean is known to be zero.

Each is a Hermite polynomial times the weight that a perfect fit would have under the heavy
tails. Regressing on them takes out the variance that those tails add, and the smooth part of
the misfit (Owen and Zhou 2000).
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from pymc_bridge.core.density import Array
from pymc_bridge.core.numerics.sobol import normal_log_density
from pymc_bridge.core.proposals.maps.tails import HeavyTails

MAX_DEGREE = 6
# In more coordinates the polynomials explain too little for their cost, and only the weight is used.
MAX_SIZE = 16
MAX_CONTROLS, POINTS_PER_CONTROL = 130, 40


@dataclass(frozen=True)
class ControlVariates:
    """Each half of the sets uses the other's coefficients. Its own would fit its rare points, which is a bias."""

    values: Array  # (point, control)
    halves: list[tuple[slice, Array]]  # the points of each, and the (control, point) matrix of their regression

    @classmethod
    def at(cls, z: Array, n_sets: int, tails: HeavyTails) -> "ControlVariates":
        x, log_det = tails.forward(z)
        weight = np.exp(normal_log_density(x) + log_det - normal_log_density(z))
        hermite = np.polynomial.hermite_e.hermevander(x[:, :MAX_SIZE], MAX_DEGREE).T
        products = (
            _degrees(x.shape[1], min(MAX_CONTROLS, len(x) // POINTS_PER_CONTROL)) if x.shape[1] <= MAX_SIZE else []
        )
        values = np.array(
            [weight - 1, *(weight * np.prod([hermite[k, i] for i, k in product], 0) for product in products)]
        )
        middle = len(x) // n_sets * (n_sets // 2)
        return cls(values.T, [(rows, _regression(values[:, rows])) for rows in (slice(middle), slice(middle, None))])

    def __call__(self, summands: Array) -> Array:
        """Summands with the same expectation, and less variance."""
        coefficients = [regression @ summands.ravel()[rows] for rows, regression in reversed(self.halves)]
        explained = [self.values[rows] @ other for (rows, _), other in zip(self.halves, coefficients, strict=True)]
        return summands - np.concatenate(explained).reshape(summands.shape)


def _regression(values: Array) -> Array:
    centred = values - values.mean(1, keepdims=True)
    gram = centred @ centred.T
    return np.linalg.inv(gram + 1e-9 * np.diag(gram.diagonal())) @ centred


def _degrees(size: int, room: int) -> list[list[tuple[int, int]]]:
    """Each product's (coordinate, degree) pairs: all up to the total degree that fits, then pure powers."""
    total = max(degree for degree in range(MAX_DEGREE + 1) if degree == 0 or comb(size + degree, degree) <= room)
    factors = (f for degree in range(1, total + 1) for f in combinations_with_replacement(range(size), degree))
    products = [[(i, f.count(i)) for i in dict.fromkeys(f)] for f in factors]
    products += [[(i, degree)] for degree in range(total + 1, MAX_DEGREE + 1) for i in range(size)]
    return products[:room]
