"""Convergence and tail statistics, from ArviZ's array layer."""

import numpy as np
from arviz_stats.base import array_stats

from pymc_bridge.core.density import Array

MIN_CHAIN_LENGTH, MANY_CHAINS = 8, 32
# ArviZ ranks one column at a time, which would take longer than the estimate in a large model.
MAX_RANKED = 10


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
    """The largest rank-normalised R-hat among the columns (Vehtari et al. 2021). A single chain is halved."""
    chains = np.split(x, np.flatnonzero(np.diff(chain)) + 1)
    chains = np.array_split(x, 2) if len(chains) == 1 else chains
    length = min(map(len, chains))
    if length < MIN_CHAIN_LENGTH:
        return np.nan
    columns = _least_mixed(chains) if x.shape[1] > MAX_RANKED else np.arange(x.shape[1])
    values = [array_stats.rhat(np.array([own[:length, i] for own in chains])) for i in columns if np.ptp(x[:, i])]
    return float(max(values, default=np.nan))


def _least_mixed(chains: list[Array]) -> Array:
    """The columns in which the halves of the chains differ most, in location or in spread."""
    halves = [half for own in chains for half in np.array_split(own, 2)]
    means, sds = np.array([half.mean(0) for half in halves]), np.array([half.std(0) for half in halves])
    gaps = np.maximum(means.std(0), sds.std(0)) / (sds.mean(0) + 1e-300)
    return np.argsort(-gaps)[:MAX_RANKED]


def pareto_k(log_weights: Array) -> float:
    """Shape of the weights' upper tail: NaN where there are too few, or they do not vary."""
    top = log_weights.max()
    if log_weights.size < 50 or not np.isfinite(top):
        return np.nan
    weights = np.exp(log_weights.ravel() - top)
    if np.partition(weights, -5)[-5] > 1 - 1e-9:
        return np.nan
    return float(array_stats.pareto_khat(weights[None], r_eff=1.0, tail="right"))
