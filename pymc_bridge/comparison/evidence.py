"""The arithmetic of Bayes factors and model probabilities, with independent errors carried through."""

import numpy as np
from scipy import special

from pymc_bridge.core.density import Array

# Kass and Raftery (1995), by the natural log of the Bayes factor at which each grade starts.
GRADES = {0.0: "barely worth mentioning", 1.0: "positive", 3.0: "strong", 5.0: "very strong"}
LOG_FLOAT_MAX = np.log(np.finfo(float).max)


def grade(log_bf: float) -> str:
    return GRADES[max(start for start in GRADES if start <= abs(log_bf))]


def directed_grade(log_bf: float) -> str:
    """The grade with its direction, which the lowest grade is too weak to have."""
    if np.isnan(log_bf):
        return ""
    return grade(log_bf) + ("" if grade(log_bf) == GRADES[0] else " for" if log_bf > 0 else " against")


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
