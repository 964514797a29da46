"""Posterior draws with the density's value and gradient at each."""

from dataclasses import dataclass

import numpy as np

from .density import Array, Density, batches


@dataclass(frozen=True)
class Draws:
    """Rows run through one chain after another, each in the order of sampling."""

    x: Array
    log_density: Array
    gradient: Array | None
    chain: Array

    @classmethod
    def evaluate(cls, chains: Array, density: Density) -> "Draws":
        """Evaluate the density at (chain, draw, parameter) points."""
        n_chains, n_draws, size = chains.shape
        x = chains.reshape(-1, size)
        values = np.empty(len(x))
        gradient = np.empty(x.shape) if density.has_gradient else None

        def fill(rows: slice) -> None:
            values[rows], slopes = density(x[rows], density.has_gradient)
            if gradient is not None:
                gradient[rows] = np.where(np.isfinite(slopes), slopes, 0.0)

        density.map(fill, batches(len(x), size))
        return cls(x, values, gradient, np.repeat(np.arange(n_chains), n_draws))

    def __len__(self) -> int:
        return len(self.x)

    @property
    def size(self) -> int:
        return int(self.x.shape[1])

    def __getitem__(self, rows: Array | slice) -> "Draws":
        gradient = None if self.gradient is None else self.gradient[rows]
        return Draws(self.x[rows], self.log_density[rows], gradient, self.chain[rows])

    def thinned(self, at_most: int) -> "Draws":
        return self[:: -(-len(self) // at_most)]

    def fold(self, index: int, n_folds: int) -> "Draws":
        """One of `n_folds` contiguous blocks: whole chains, where the numbers allow."""
        return self[self._block(index, n_folds)]

    def outside_fold(self, index: int, n_folds: int, at_most: int) -> "Draws":
        rows = np.delete(np.arange(len(self)), self._block(index, n_folds))
        return self[rows[:: -(-len(rows) // at_most)]]

    def _block(self, index: int, n_folds: int) -> slice:
        return slice(len(self) * index // n_folds, len(self) * (index + 1) // n_folds)
