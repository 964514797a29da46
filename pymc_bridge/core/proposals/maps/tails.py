"""Tails heavier than the fitted ones, which reach what the draws missed and keep the weights bounded."""

from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array

HEAVIEST, LIGHTENING = 1.3, 0.45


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
