"""Tails heavier than the fitted ones, which reach what the draws missed and keep the weights bounded."""

from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array
from pymc_bridge.core.proposals.maps.affine import gaussian
from pymc_bridge.core.proposals.maps.base import Composition, Map, ScoredPoints

HEAVIEST, LIGHTENING = 1.3, 0.45
KNEE = 1.3  # in standard deviations


@dataclass(frozen=True)
class HeavyTails:
    """x = scale sinh(weight z) / weight in each coordinate.

    The weights then fall smoothly to zero at the faces of the unit cube, which suits Sobol
    points far better than a multivariate t does.
    """

    weight: float
    size: int

    @classmethod
    def for_size(cls, size: int) -> "HeavyTails":
        """Lighter with more coordinates, where Sobol points and controls remove less of what the tails add."""
        return cls(HEAVIEST * max(size, 1) ** -LIGHTENING, size)

    @property
    def _scale(self) -> float:
        """Narrows the centre, to give back part of the variance that the tails add."""
        return float((1 + self.weight**2) ** -0.3)

    def forward(self, z: Array) -> tuple[Array, Array]:
        stretched = np.sinh(self.weight * z)
        return self._scale / self.weight * stretched, self._log_det(stretched)

    def inverse(self, x: Array) -> tuple[Array, Array]:
        stretched = self.weight / self._scale * x
        return np.arcsinh(stretched) / self.weight, self._log_det(stretched)

    def _log_det(self, stretched: Array) -> Array:
        return np.log1p(stretched**2).sum(1) / 2 + stretched.shape[1] * np.log(self._scale)


class LongTails:
    """x = KNEE sinh(z / KNEE), for margins that fall off like a power. Draws show too little of those to fit them."""

    def forward(self, z: Array) -> tuple[Array, Array]:
        y = np.sinh(z / KNEE)
        return KNEE * y, np.log1p(y * y).sum(1) / 2

    def inverse(self, x: Array) -> tuple[Array, Array]:
        y = x / KNEE
        return KNEE * np.arcsinh(y), np.log1p(y * y).sum(1) / 2


def fit_long_tails(points: ScoredPoints) -> tuple[Map, ScoredPoints]:
    """Quantiles give the centre and the scale, since moments may not exist. It drops the scores."""
    low, middle, high = np.quantile(points.x, [0.16, 0.5, 0.84], axis=0)
    tails = Composition(
        [gaussian(middle, np.diag(np.maximum(0.6 * (high - low), 1e-9 * points.x.std(0) + 1e-150) ** 2)), LongTails()]
    )
    z = tails.inverse(points.x)[0]
    return tails, ScoredPoints(z, np.zeros_like(z))
