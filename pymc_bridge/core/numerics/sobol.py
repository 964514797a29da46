"""Quasi-random points of a standard normal."""

import numpy as np
from scipy import special
from scipy.stats import qmc

from pymc_bridge.core.density import Array

# Later coordinates are pseudo-random: Sobol points gain nothing there.
MAX_SOBOL = 48
# SciPy needs as many as the degree of the highest polynomial behind those coordinates.
MIN_BITS = 10


def sobol_sets(n_sets: int, n_points: int, size: int, rng: np.random.Generator) -> Array:
    """Independent scrambles of a Sobol net, as (set, point, coordinate).

    Shifts of one scramble are cheaper, but their errors are correlated.
    """
    bits = max(n_points.bit_length(), MIN_BITS)  # scrambling is slow, so later digits are pseudo-random
    nets = np.array([qmc.Sobol(min(size, MAX_SOBOL), bits=bits, rng=rng).random(n_points) for _ in range(n_sets)])
    return nets + rng.random(nets.shape) / 2**bits


def normal_points(uniforms: Array, size: int, rng: np.random.Generator) -> Array:
    """One point a row. `uniforms` drive the leading coordinates and `rng` the rest."""
    return np.hstack([special.ndtri(uniforms), rng.standard_normal((len(uniforms), size - uniforms.shape[1]))])


def normal_log_density(z: Array) -> Array:
    return -(np.einsum("ij,ij->i", z, z) + z.shape[1] * np.log(2 * np.pi)) / 2
