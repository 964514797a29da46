"""The arithmetic of Bayes factors and model probabilities, with independent errors carried through."""

import numpy as np
from scipy import special

from pymc_bridge.core.density import Array
from pymc_bridge.errors import BridgeError

# By the natural log of the Bayes factor at which each grade starts: after Kass and Raftery (1995), and after
# Jeffreys (1961) in the words that JASP uses.
SCALES = {
    "kass-raftery": {0.0: "weak", 1.0: "positive", 3.0: "strong", 5.0: "very strong"},
    "jeffreys": dict(
        zip(
            np.log([1, 3, 10, 30, 100]).tolist(),
            ["anecdotal", "moderate", "strong", "very strong", "extreme"],
            strict=True,
        )
    ),
}
LOG_FLOAT_MAX = np.log(np.finfo(float).max)


def grades(scale: str) -> dict[float, str]:
    if scale not in SCALES:
        raise BridgeError(f"`scale` must be one of {list(SCALES)}, not {scale!r}.")
    return SCALES[scale]


def in_words(log_bf: float, numerator: str, denominator: str, scale: str = "kass-raftery") -> str:
    """Always for the side that is favoured. NaN, as for an unreliable result, gets no grade."""
    reached = [name for start, name in grades(scale).items() if start <= abs(log_bf)]
    return f"{reached[-1]} evidence for {numerator if log_bf >= 0 else denominator}" if reached else ""


def bayes_factors(log_bf: Array) -> Array:
    """In extended precision, where a double would overflow."""
    with np.errstate(over="ignore", under="ignore"):
        return np.exp(log_bf.astype(np.longdouble) if (log_bf > LOG_FLOAT_MAX).any() else log_bf)


def log_odds(log_masses: Array, errors: Array, numerator: Array, denominator: Array) -> tuple[float, float]:
    """The log of one set of masses over another, and its error."""
    if not (np.isfinite(log_masses[numerator]).any() and np.isfinite(log_masses[denominator]).any()):
        return np.nan, np.nan
    value = special.logsumexp(log_masses[numerator]) - special.logsumexp(log_masses[denominator])
    parts = [special.softmax(log_masses[side]) * errors[side] for side in (numerator, denominator)]
    return float(value), float(np.linalg.norm(np.concatenate(parts)))


def probability(log_masses: Array, errors: Array, chosen: Array) -> tuple[float, float]:
    """The share of the mass that some models have, and its error."""
    shares = special.softmax(log_masses)
    inside, outside = shares[chosen].sum(), shares[~chosen].sum()
    return float(inside), float(np.linalg.norm(shares * errors * np.where(chosen, outside, inside)))
