"""Smooth functions of the globals, on which the locals' location and scale are regressed."""

from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array

# In standard deviations. Features level off beyond the draws, as the locals do in a funnel's neck.
REACH = 3.0
DRAWS_PER_FEATURE = 35
# Above 1, since the draws are correlated and most coefficients are zero.
SHRINKAGE = 4.0


@dataclass(frozen=True)
class Features:
    """A constant, the globals, and as many powers and products of them as the draws support."""

    mean: Array
    sd: Array
    products: Array  # pairs of rows of (globals, squares)

    @classmethod
    def of(cls, theta: Array, linear: bool = False) -> "Features":
        size = theta.shape[1]
        own = np.arange(size)
        groups = [np.array([own, own]), np.array(np.triu_indices(size, 1)), np.array([own, own + size])]
        room = len(theta) // DRAWS_PER_FEATURE - size - np.cumsum([group.shape[1] for group in groups])
        kept = [group for group, left in zip(groups, room, strict=True) if left > 0 and not linear]
        return cls(theta.mean(0), theta.std(0) + 1e-300, np.hstack([groups[0][:, :0], *kept]))

    def __call__(self, theta: Array) -> Array:
        standard = (theta - self.mean) / self.sd
        bounded = REACH * np.tanh(standard / REACH)
        powers = np.hstack([bounded, bounded**2])
        return np.hstack(
            [np.ones((len(theta), 1)), standard, powers[:, self.products[0]] * powers[:, self.products[1]]]
        )


def projector(design: Array) -> Array:
    """The matrix that takes a response to its least squares coefficients."""
    gram = design.T @ design
    return np.linalg.solve(gram + 1e-8 * np.diag(gram.diagonal() + 1), design.T)


@dataclass(frozen=True)
class Regression:
    """Least squares on an orthonormal design, with each coefficient shrunk by its own noise."""

    basis: Array
    to_features: Array

    @classmethod
    def on(cls, design: Array) -> "Regression":
        gram = design.T @ design
        to_features = np.linalg.inv(np.linalg.cholesky(gram + 1e-8 * np.diag(gram.diagonal() + 1))).T
        return cls(design @ to_features, to_features)

    def __call__(self, response: Array) -> Array:
        """The (feature, column) coefficients."""
        coefficients = self.basis.T @ response
        noise = (self.basis**2).T @ (response - self.basis @ coefficients) ** 2
        return self.to_features @ (coefficients * np.maximum(1 - SHRINKAGE * noise / (coefficients**2 + 1e-300), 0))
