"""Maps bounded coordinates to the whole real line, with the Jacobian."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pymc_bridge.core.density import Array, Density


@dataclass(frozen=True)
class Bounds:
    """A log for one finite bound, and a logit for two."""

    lower: Array
    upper: Array

    @classmethod
    def one_period(cls, x: Array, periodic: Array) -> "Bounds":
        """For each periodic column, the turn whose ends lie opposite to the draws."""
        lower, upper = np.full((2, x.shape[-1]), [[-np.inf], [np.inf]])
        centre = np.angle(np.exp(1j * x[..., periodic]).mean(tuple(range(x.ndim - 1))))
        lower[periodic], upper[periodic] = centre - np.pi, centre + np.pi
        return cls(lower, upper)

    @property
    def _both(self) -> Array:
        return np.flatnonzero(np.isfinite(self.lower) & np.isfinite(self.upper))

    @property
    def _one(self) -> tuple[Array, Array, Array]:
        """The columns with one bound, that bound, and the direction away from it."""
        columns = np.flatnonzero(np.isfinite(self.lower) ^ np.isfinite(self.upper))
        below = np.isfinite(self.lower[columns])
        return columns, np.where(below, self.lower[columns], self.upper[columns]), np.where(below, 1.0, -1.0)

    @property
    def unbounded(self) -> bool:
        return not np.isfinite([self.lower, self.upper]).any()

    def wrap(self, x: Array) -> Array:
        """Bring coordinates with two bounds between them, by whole periods."""
        if self.unbounded:
            return x
        x, both = x.copy(), self._both
        x[..., both] = self.lower[both] + (x[..., both] - self.lower[both]) % (self.upper - self.lower)[both]
        return x

    def unconstrain(self, x: Array) -> Array:
        if self.unbounded:
            return x
        y, both, (one, bound, sign) = x.copy(), self._both, self._one
        y[..., one] = np.log(sign * (x[..., one] - bound))
        y[..., both] = np.log(x[..., both] - self.lower[both]) - np.log(self.upper[both] - x[..., both])
        return y

    def constrain(self, y: Array) -> Array:
        if self.unbounded:
            return y
        x, both, (one, bound, sign) = y.copy(), self._both, self._one
        x[:, one] = bound + sign * np.exp(y[:, one])
        x[:, both] = self.lower[both] + (self.upper - self.lower)[both] * special.expit(y[:, both])
        return x

    def log_jacobian(self, y: Array) -> Array:
        return y[:, self._one[0]].sum(1) + self._log_slopes(y).sum(1)

    def _log_slopes(self, y: Array) -> Array:
        both = self._both
        return np.log((self.upper - self.lower)[both]) + special.log_expit(y[:, both]) + special.log_expit(-y[:, both])

    def unconstrained(self, density: Density) -> Density:
        """The density of the unconstrained coordinates."""
        if self.unbounded:
            return density
        both, (one, _, sign) = self._both, self._one

        def evaluate(y: Array, with_gradient: bool) -> tuple[Array, Array]:
            x = self.constrain(y)
            # Rounding can put a far point on a bound, where the density need not be defined.
            within = ((self.lower < x) & (x < self.upper)).all(1)
            values, gradient = np.full(len(y), -np.inf), np.zeros(y.shape)
            if within.any():
                values[within], slopes = density.evaluate(x[within], with_gradient)
                gradient[within] = slopes if with_gradient else 0
            gradient[:, one] = gradient[:, one] * sign * np.exp(y[:, one]) + 1
            gradient[:, both] = gradient[:, both] * np.exp(self._log_slopes(y)) - np.tanh(y[:, both] / 2)
            return values + self.log_jacobian(y), gradient

        return density.reparameterised(evaluate, self.constrain)
