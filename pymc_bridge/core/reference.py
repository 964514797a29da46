"""The standard normal that the maps start from, and quasi-random points of it."""

import numpy as np
from scipy import special
from scipy.stats import qmc

from .density import Array

# Later coordinates are pseudo-random: Sobol points gain nothing there.
MAX_SOBOL = 48
BITS = 30


def shifted_sobol(n_sets: int, n_points: int, size: int, rng: np.random.Generator) -> Array:
    """Independent digital shifts of one scrambled Sobol net, as (set, point, coordinate)."""
    net = qmc.Sobol(min(size, MAX_SOBOL), bits=BITS, rng=rng).random(n_points)
    shifts = rng.integers(2**BITS, size=(n_sets, 1, net.shape[1]), dtype=np.uint32)
    return (((net * 2**BITS).astype(np.uint32) ^ shifts) + 0.5) / 2**BITS


def normal_points(uniforms: Array, size: int, rng: np.random.Generator) -> Array:
    """One point a row. `uniforms` drive the leading coordinates and `rng` the rest."""
    return np.hstack([special.ndtri(uniforms), rng.standard_normal((len(uniforms), size - uniforms.shape[1]))])


def normal_log_density(z: Array) -> Array:
    return -(np.einsum("ij,ij->i", z, z) + z.shape[1] * np.log(2 * np.pi)) / 2
