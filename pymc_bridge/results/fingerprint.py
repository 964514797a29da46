"""A few hashes and numbers by which two results are known to be of the same observations."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pymc_bridge.core.density import Array
from pymc_bridge.core.outcomes import Kind
from pymc_bridge.pipeline.observations import Observed

MAX_NAMES = 6
# What format 1 lacks, as it would be for a model with built-in likelihoods.
DEFAULTS: dict[str, Any] = {"other_kinds": None, "moments": None, "weights": None, "unchecked": [], "unnormalised": []}


def fingerprint(observed: Sequence[Observed], potentials: Sequence[str], weights: Array | None) -> dict[str, Any]:
    """The hashes ignore names. All but `joined` and `by_variable` ignore the order too."""
    values = _joined(o.values for o in observed)
    as_counts = (np.where(o.outcomes.may_be_counts, Kind.MASS, o.outcomes.kinds) for o in observed)
    counted = [np.column_stack([o.values, o.trials]) for o in observed if o.trials is not None]
    is_weighted = weights is not None and (weights != 1).any()
    return {
        "size": len(values),
        "values": _digest([np.sort(values)]),
        "moments": _moments(np.sort(values), 1e-7 if any(o.is_single_precision for o in observed) else 1e-13),
        "kinds": _unordered(np.column_stack([values, _joined(o.outcomes.kinds for o in observed)])),
        "other_kinds": _unordered(np.column_stack([values, _joined(as_counts)])),
        "trials": _unordered(np.vstack(counted)) if counted else None,
        "n_trials": sum(map(len, counted)),
        "weights": _unordered(np.column_stack([values, np.resize(weights, len(values))])) if is_weighted else None,  # type: ignore[arg-type]
        "joined": _digest([values]),
        "by_variable": _digest(sorted((o.values.astype("f4") for o in observed), key=np.ndarray.tobytes)),
        "potentials": list(potentials[:MAX_NAMES]),
        "unchecked": [o.name for o in observed if np.isnan(o.outcomes.log_mass)][:MAX_NAMES],
        "unnormalised": [o.name for o in observed if abs(o.outcomes.log_mass) > 0][:MAX_NAMES],
    }


def _joined(arrays: Iterable[Array]) -> Array:
    return np.concatenate([np.zeros(0), *arrays])


def _moments(values: Array, precision: float) -> list[float] | None:
    """The mean, the spread, and how far rounding can move them. They show what a large offset hides from a hash."""
    if not values.size or not np.isfinite(values).all():
        return None
    return [float(values.mean()), float(values.std()), float(1e-4 * values.std() + precision * np.abs(values).max())]


def _unordered(pairs: Array) -> str:
    return _digest([pairs[np.lexsort(pairs.astype("f4").T)]])


def _digest(arrays: Iterable[Array]) -> str:
    """In single precision, so that float32 models and rounding in a transform do not matter."""
    return hashlib.blake2b(b"".join((a.astype("<f4") + 0).tobytes() for a in arrays), digest_size=8).hexdigest()
