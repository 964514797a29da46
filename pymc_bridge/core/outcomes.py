"""What a likelihood is a probability or a density of, and whether it is normalised, from its values alone."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import special

from pymc_bridge.core.density import Array
from pymc_bridge.core.diagnostics import NORMALISED_INTEGRAL, NORMALISED_SUM
from pymc_bridge.core.numerics.quadrature import LogFunction, log_integrals, log_sums

# A change of the log likelihood, between neighbouring numbers, that no slope explains.
JUMP = 1e-3
FAR = 1e150
# The units to which data are commonly rounded.
UNITS = (1.0, 0.5, 0.1, 0.01, 0.001)
INTERVALS = ((0, 1), (-np.pi, np.pi), (0, 2 * np.pi))


class Kind(IntEnum):
    """The numbers enter a stored hash."""

    DENSITY, MASS, AT_LEAST, AT_MOST, SIMPLEX = range(5)


class Outcomes(NamedTuple):
    kinds: Array
    log_mass: float = 0.0  # over all outcomes of the observation that is furthest from 1; NaN if unknown
    may_be_counts: bool = False  # whether the densities also sum to one over the whole numbers


@np.errstate(all="ignore")
def read_counts(log_f: LogFunction, y: Array, measure: bool, may_censor: bool) -> Outcomes:
    below, above = np.isneginf(log_f(np.array([y - 1, y + 1]))) & may_censor
    kinds = np.select([above, below & (y != 0)], [Kind.AT_LEAST, Kind.AT_MOST], Kind.MASS)
    return Outcomes(kinds, _furthest(_log_totals_of_counts(log_f, y)) if measure else 0.0)


@np.errstate(all="ignore")
def read_reals(log_f: LogFunction, y: Array, measure: bool) -> Outcomes:
    """A function may be written without the bounds of its support, so it passes if any usual support makes it 1."""
    at, ends, jumps = _neighbours(log_f, y)
    is_atom = (ends | jumps).all(0) & jumps.any(0)
    if (ends.any(0) & ~is_atom).any():  # a point mass at a bound can equal the density beside it
        total = np.logaddexp(at, log_integrals(log_f, y)[0])
        is_atom |= ends.any(0) & (np.abs(total) < np.minimum(np.exp(at) / 2, 0.01))
    kinds = _kinds(y, is_atom & ends[1], is_atom & ends[0], is_atom)
    unit = next((unit for unit in UNITS if np.allclose(y / unit, np.round(y / unit), 0, 1e-6)), None)

    def sums_to_one() -> bool:
        return bool(unit and not _log_totals_of_counts(lambda k: log_f(k * unit), np.round(y / unit)).any())

    if unit and (log_f(y + unit * np.array([[-0.25], [0.25]])) == at).any(0).all() and sums_to_one():
        return Outcomes(np.full(len(y), Kind.MASS))
    if not measure:
        return Outcomes(kinds)
    totals = _log_totals_of_reals(log_f, y)
    if not totals.any():
        return Outcomes(kinds, may_be_counts=unit == 1 and sums_to_one())
    if sums_to_one():
        return Outcomes(np.full(len(y), Kind.MASS))
    # Censoring that is written by hand: a survival or distribution function, or a step to one.
    left, zero, right = np.abs(log_f(np.array([[-FAR], [1 / FAR], [FAR]]) + 0 * y)) < NORMALISED_INTEGRAL
    at_least, at_most = (totals != 0) & (left | zero) & ~right, (totals != 0) & right & ~left
    if (is_tail := at_least | at_most).all():
        return Outcomes(kinds, _furthest(totals))
    kinds = np.where(is_atom, kinds, _kinds(y, at_least | jumps[0], at_most | jumps[1], is_atom))
    unknown = (jumps.any(0) & (y != 0) & (y != 1)).any() or (log_f(y[None] + 1) == at).any()
    return Outcomes(kinds, np.nan if unknown else _furthest(totals * ~is_tail))


def _kinds(y: Array, at_least: Array, at_most: Array, is_atom: Array) -> Array:
    """At most 0, or at least 1, is the same event as an inflated model's 0 or 1."""
    is_end = (at_most & (y == 0)) | (at_least & (y == 1))
    return np.select([is_end, at_least, at_most, is_atom], [Kind.MASS, Kind.AT_LEAST, Kind.AT_MOST, Kind.MASS])


def _neighbours(log_f: LogFunction, y: Array) -> tuple[Array, Array, Array]:
    """The values at y, and for just below and just above it, whether the support ends and whether the value jumps."""
    # PyMC's point mass covers all that is close to it, and is commonly at 0 or 1.
    nudge = np.where((y == 0) | (y == 1), 3e-5 * y + 3e-8, 4 * np.spacing(np.abs(y)))
    at, *sides = log_f(np.array([y, y - nudge, y + nudge]))
    ends = np.isneginf(sides)
    return at, ends, ~ends & (np.abs(sides - at) > JUMP) & ~(np.abs(np.mean(sides, 0) - at) < JUMP / 2)


def _log_totals_of_counts(log_f: LogFunction, y: Array) -> Array:
    """Zero for each observation whose probabilities sum to one."""
    supports = [(0.0, np.inf), (-np.inf, np.inf), (1.0, np.inf), (0.0, max(y.max(), 1)), (1.0, y.max())]
    totals = log_sums(log_f, y, [(low, high) for low, high in supports if low <= y.min()])
    return np.where((np.abs(totals) < NORMALISED_SUM).any(0), 0, totals[0])


def _log_totals_of_reals(log_f: LogFunction, y: Array) -> Array:
    """Zero for each observation whose density and point masses add up to one."""
    atoms = np.full((2, len(y)), -np.inf)  # without, and with, a point mass at a bound that shows no jump
    for candidate in {0.0, 1.0, y.min(), y.max()}:
        at, ends, jumps = _neighbours(log_f, np.full(len(y), candidate))
        is_atom = (ends | jumps).all(0) & jumps.any(0)
        atoms = np.logaddexp(atoms, np.where([is_atom, is_atom | ends.any(0)], at, -np.inf))
    totals = np.full(len(y), np.nan)
    for integrand, start in _on_supports(log_f, y):
        # No node may fall on a point mass.
        values, errors = log_integrals(lambda x, f=integrand: f(x + 1e-4 * np.pi), start)  # type: ignore[misc]
        values = np.logaddexp(values, atoms)
        is_one = (np.abs(values) < NORMALISED_INTEGRAL + 3 * errors).any(0)
        totals = np.where(is_one, 0, np.where(np.isfinite(totals), totals, values[0]))
        if not totals.any():
            break
    return totals


def _on_supports(log_f: LogFunction, y: Array) -> Iterator[tuple[LogFunction, Array]]:
    """Integrands on the real line, and the data there, for each usual support that holds the data."""
    yield log_f, y
    if y.min() >= 0:
        yield (
            lambda u: log_f(np.exp(u.clip(-700, 700))) + np.where(np.abs(u) < 300, u, -np.inf),
            np.log(np.where(y > 0, y, 1)),
        )
    for low, high in INTERVALS:
        if low <= y.min() and y.max() <= high:

            def integrand(u: Array, low: float = low, width: float = high - low) -> Array:
                log_slope = np.log(width) + special.log_expit(u) + special.log_expit(-u)
                return log_f(low + width * special.expit(u.clip(-300, 35))) + log_slope

            yield integrand, special.logit(((y - low) / (high - low)).clip(0.01, 0.99))


def _furthest(log_totals: Array) -> float:
    return float(log_totals[np.abs(log_totals).argmax()])
