"""The distribution that the maps start from, and quasi-random points of it."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Reference:
    """Standard normal, except that the first `n_heavy` coordinates are jointly Student t."""

    size: int
    n_heavy: int = 0
    df: float = 5.0

    @property
    def n_uniforms(self) -> int:
        return self.size + (self.n_heavy > 0)

    def sample(self, uniforms: Array, rng: np.random.Generator) -> Array:
        """One point a row. `uniforms` drive the leading coordinates and `rng` the rest."""
        if self.n_heavy:
            stretch = np.sqrt(self.df / 2 / special.gammaincinv(self.df / 2, uniforms[:, :1]))
            uniforms = uniforms[:, 1:]
        rest = rng.standard_normal((len(uniforms), self.size - uniforms.shape[1]))
        z = np.hstack([special.ndtri(uniforms), rest])
        if self.n_heavy:
            z[:, : self.n_heavy] *= stretch
        return z

    def log_density(self, z: Array) -> Array:
        k, df = self.n_heavy, self.df
        heavy, light = (np.einsum("ij,ij->i", part, part) for part in (z[:, :k], z[:, k:]))
        constant = special.gammaln((df + k) / 2) - special.gammaln(df / 2) - k / 2 * np.log(df * np.pi)
        normal = -(light + (self.size - k) * np.log(2 * np.pi)) / 2
        return normal + constant - (df + k) / 2 * np.log1p(heavy / df)
