"""Posterior draws with the density's value and gradient at each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pymc_bridge.core.density import Array, Density, batches

MAD_TO_SD = 1.4826


def conditional_widths(score: Array) -> Array:
    """Each coordinate's standard deviation given all others, robust to funnels."""
    spread = MAD_TO_SD * np.median(np.abs(score), axis=0)
    return 1 / np.where(spread > 0, spread, 1.0)


def evenly(n_rows: int, at_most: int | None) -> slice:
    return slice(None, None, -(-n_rows // (at_most or n_rows)))


@dataclass(frozen=True)
class Draws:
    """Rows run through one chain after another, each in the order of sampling."""

    x: Array
    log_density: Array
    gradient: Array | None
    chain: Array
    thinned_from: Array | None = None  # all the points, which can serve a fit although they were not evaluated

    @classmethod
    def of_chains(cls, chains: Array, density: Density) -> "Draws":
        """Evaluate the density at (chain, draw, parameter) points."""
        n_chains, n_draws, size = chains.shape
        return cls.of_rows(chains.reshape(-1, size), np.repeat(np.arange(n_chains), n_draws), density)

    @classmethod
    def of_rows(cls, x: Array, chain: Array, density: Density) -> "Draws":
        values = np.empty(len(x))
        gradient = np.empty(x.shape) if density.has_gradient else None

        def fill(rows: slice) -> None:
            values[rows], slopes = density(x[rows], density.has_gradient)
            if gradient is not None:
                gradient[rows] = np.where(np.isfinite(slopes), slopes, 0.0)

        density.map(fill, batches(*x.shape))
        return cls(x, values, gradient, chain)

    @classmethod
    def of_some_rows(cls, x: Array, chain: Array, density: Density, at_most: int | None) -> "Draws":
        rows = evenly(len(x), at_most)
        draws = cls.of_rows(x[rows], chain[rows], density)
        return draws if len(draws) == len(x) else replace(draws, thinned_from=x)

    @classmethod
    def joined(cls, parts: Sequence["Draws"]) -> "Draws":
        gradients = [part.gradient for part in parts if part.gradient is not None]
        x, log_density, chain = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("x", "log_density", "chain")
        )
        return cls(x, log_density, np.concatenate(gradients) if len(gradients) == len(parts) else None, chain)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def size(self) -> int:
        return int(self.x.shape[1])

    @cached_property
    def widths(self) -> Array:
        """A length for each coordinate: its spread, or its conditional spread where there is a gradient."""
        sample = self.thinned(200)
        spread = sample.x.std(0) + 1e-300
        return spread if sample.gradient is None else np.minimum(spread, conditional_widths(sample.gradient))

    def __getitem__(self, rows: Array | slice) -> "Draws":
        gradient = None if self.gradient is None else self.gradient[rows]
        return Draws(self.x[rows], self.log_density[rows], gradient, self.chain[rows])

    def moving_chains(self) -> "Draws":
        """Without any chain that stood still in some coordinate, unless all did."""
        parts = np.split(self.x, np.flatnonzero(np.diff(self.chain)) + 1)
        moved = [np.ptp(part, axis=0).all() for part in parts]
        return self if all(moved) or not any(moved) else self[np.repeat(moved, list(map(len, parts)))]

    def thinned(self, at_most: int) -> "Draws":
        return self[evenly(len(self), at_most)]

    def thinned_within_chains(self, about: int) -> "Draws":
        """For chains of one length, each of which keeps the same number of draws: the last, at least."""
        rows = np.arange(len(self)).reshape(len(np.unique(self.chain)), -1)
        return self[rows[:, :: -max(len(self) // about, 1)][:, ::-1].ravel()]

    def fold(self, index: int, n_folds: int) -> "Draws":
        """One of `n_folds` contiguous blocks: whole chains, where the numbers allow."""
        return self[self._block(index, n_folds)]

    def outside_fold(self, index: int, n_folds: int, at_most: int) -> "Draws":
        if self.thinned_from is not None and self.gradient is None:
            unknown = np.full(len(self.thinned_from), np.nan)
            return Draws(self.thinned_from, unknown, None, unknown).outside_fold(index, n_folds, at_most)
        rows = np.delete(np.arange(len(self)), self._block(index, n_folds))
        return self[rows[evenly(len(rows), at_most)]]

    def _block(self, index: int, n_folds: int) -> slice:
        return slice(len(self) * index // n_folds, len(self) * (index + 1) // n_folds)
