"""Convergence and tail statistics, from ArviZ's array layer."""

from collections.abc import Sequence

import numpy as np
from arviz_stats.base import array_stats

from pymc_bridge.core.density import Array

MIN_CHAIN_LENGTH, MANY_CHAINS = 8, 32
# ArviZ ranks one column at a time, which would take longer than the estimate in a large model.
MAX_RANKED, PIECE_COLUMNS = 10, 256


def log_mean_exp(values: Array) -> float:
    top = values.max()
    return float(top + np.log(np.mean(np.exp(values - top)))) if np.isfinite(top) else float(top)


def resample(log_weights: Array, rng: np.random.Generator) -> Array:
    """Systematic resampling. The rows keep their order, so that repeats show as autocorrelation."""
    totals = np.exp(log_weights - log_weights.max()).cumsum()
    return np.searchsorted(totals, (np.arange(len(totals)) + rng.random()) / len(totals) * totals[-1])


def _as_chains(series: Array, chain: Array) -> Array | None:
    """The series as equal rows on a unit scale, or None where it is too short or constant."""
    n_chains = len(np.unique(chain))
    length, spread = series.size // n_chains, np.ptp(series)
    if length < MIN_CHAIN_LENGTH or not 0 < spread < np.inf:
        return None
    return ((series - series.min()) / spread).ravel()[: n_chains * length].reshape(n_chains, -1)


def effective_sample_size(series: Array, chain: Array) -> float:
    """Of the mean of correlated draws. It is capped at their number."""
    n_chains, rows = len(np.unique(chain)), _as_chains(series, chain)
    if n_chains >= MANY_CHAINS and 0 < series.var() < np.inf:  # the means of the chains then tell, however short
        means = series.ravel()[: series.size // n_chains * n_chains].reshape(n_chains, -1).mean(1)
        return float(min(n_chains * series.var() / (means.var(ddof=1) + 1e-300), series.size))
    return float(series.size if rows is None else min(array_stats.ess(rows, method="mean"), series.size))


def normalised_weights(log_weights: Array) -> Array:
    return np.exp(log_weights - log_mean_exp(log_weights)) / log_weights.size


def weight_ess(log_weights: Array) -> float:
    """Kish's effective sample size of importance weights."""
    return float(1 / (normalised_weights(log_weights) ** 2).sum())


def r_hat(x: Array, chain: Array) -> float:
    """The largest among the columns."""
    chains = np.split(x, np.flatnonzero(np.diff(chain)) + 1)
    return largest_r_hat([np.array([own[: min(map(len, chains))] for own in chains])])


def largest_r_hat(variables: Sequence[Array]) -> float:
    """Rank-normalised (Vehtari et al. 2021), among (chain, draw, element) arrays. A single chain is halved."""
    if len(variables[0]) == 1:
        variables = [x[0, : x.shape[1] // 2 * 2].reshape(2, x.shape[1] // 2, x.shape[2]) for x in variables]
    if variables[0].shape[1] < MIN_CHAIN_LENGTH:
        return np.nan
    pieces = [x[..., at : at + PIECE_COLUMNS] for x in variables for at in range(0, x.shape[2], PIECE_COLUMNS)]
    columns = [(piece, i) for piece in pieces for i in range(piece.shape[2])]
    least_mixed = (columns[i] for i in np.argsort(-np.concatenate(list(map(_mixing_gaps, pieces))))[:MAX_RANKED])
    values = [array_stats.rhat(piece[..., i].astype(float)) for piece, i in least_mixed if np.ptp(piece[..., i])]
    return float(max(values, default=np.nan))


def _mixing_gaps(x: Array) -> Array:
    """How much the halves of the chains differ in each column, in location or in spread."""
    halves = np.array_split(x, 2, axis=1)
    means, sds = np.vstack([half.mean(1) for half in halves]), np.vstack([half.std(1) for half in halves])
    return np.maximum(means.std(0), sds.std(0)) / (sds.mean(0) + 1e-30)


def pareto_k(log_weights: Array) -> float:
    """Shape of the weights' upper tail: NaN where there are too few, or they do not vary."""
    top = log_weights.max()
    if log_weights.size < 50 or not np.isfinite(top):
        return np.nan
    weights = np.exp(log_weights.ravel() - top)
    if np.partition(weights, -5)[-5] > 1 - 1e-9:
        return np.nan
    return float(array_stats.pareto_khat(weights[None], r_eff=1.0, tail="right"))
