"""What a model's likelihood is a probability or density of, in a few hashes."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph import Variable
from scipy import special

from pymc_bridge.errors import BridgeError
from pymc_bridge.model.families import family, parameters
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot

DENSITY, MASS, AT_LEAST, AT_MOST, SIMPLEX = range(5)

# For each way to transform y: the way back, and log |d(transformed) / dy| at the transformed value.
SCALES: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "log": (np.exp, np.negative),
    "log1p": (np.expm1, np.negative),
    "log10": (lambda v: 10.0**v, lambda v: -v * np.log(10) - np.log(np.log(10))),
    "sqrt": (np.square, lambda v: -np.log(2 * v)),
    "logit": (special.expit, lambda v: -special.log_expit(v) - special.log_expit(-v)),
}


@dataclass(frozen=True)
class Observed:
    name: str
    values: Array
    kinds: Array
    trials: Array | None
    log_jacobian: float | None


@compiler_lock()
def read_observed(snapshot: Snapshot, transformed: Mapping[str, str]) -> list[Observed]:
    names = [rv.name for rv in snapshot.observations]
    if any(name not in names or scale not in SCALES for name, scale in transformed.items()):
        raise BridgeError(f"`transformed` must map the observed variables {names} to one of {list(SCALES)}.")
    return [_read(rv, values, transformed.get(rv.name), snapshot) for rv, values in snapshot.observations.items()]


def _read(rv: Variable, values: Array, scale: str | None, snapshot: Snapshot) -> Observed:
    values = np.asarray(values, float)
    kinds, log_jacobian = np.broadcast_to(_kinds(rv, values, snapshot), values.shape), None
    if scale is not None:
        back, log_slope = SCALES[scale]
        log_jacobian = float(log_slope(values[kinds == DENSITY]).sum())
        if not np.isfinite(log_jacobian) or not (kinds == DENSITY).any():
            raise BridgeError(f"{rv.name!r} has no density on the {scale} scale. Leave it out of `transformed`.")
        values = back(values)
    trials = _trials(rv, snapshot)
    trials = None if trials is None else np.broadcast_to(trials, values.shape).ravel()
    return Observed(rv.name, values.ravel(), kinds.ravel(), trials, log_jacobian)


def _kinds(rv: Variable, values: Array, snapshot: Snapshot) -> Array | int:
    name = family(rv)
    if name == "Censored":
        base, *bounds = rv.owner.inputs[:3]
        lower, upper = (np.nan if snapshot.free_parents([b]) else snapshot.evaluate([b])[0] for b in bounds)
        # At most zero is the same event as a hurdle model's zero.
        floor = np.where(values == 0, MASS, AT_MOST)
        return np.select([values >= upper, values <= lower], [AT_LEAST, floor], _kinds(base, values, snapshot))
    if not rv.dtype.startswith("float"):
        return MASS
    if name in ("Mixture", "Hurdle") and "DiracDelta" in map(family, rv.owner.inputs):
        atom = next(part for part in rv.owner.inputs if family(part) == "DiracDelta").owner.inputs[-1]
        return np.where(values == snapshot.evaluate([atom])[0], MASS, DENSITY)
    return SIMPLEX if name == "Dirichlet" else DENSITY


def _trials(rv: Variable, snapshot: Snapshot) -> Array | None:
    if family(rv) in ("Mixture", "Censored"):
        found = (_trials(part, snapshot) for part in rv.owner.inputs if part.type.is_super(rv.type) and part.owner)
        return next((trials for trials in found if trials is not None), None)
    if family(rv) in ("Binomial", "BetaBinomial") and not snapshot.free_parents(parameters(rv)[:1]):
        return snapshot.evaluate(parameters(rv)[:1])[0]
    return np.ones(()) if family(rv) == "Bernoulli" else None


def fingerprint(observed: Sequence[Observed], potentials: Sequence[str]) -> dict[str, Any]:
    """Hashes that ignore names. `values`, `kinds` and `trials` ignore the order too."""
    values = np.concatenate([np.zeros(0), *(o.values for o in observed)])
    kinds = np.concatenate([np.zeros(0), *(o.kinds for o in observed)])
    counted = [np.column_stack([o.values, o.trials]) for o in observed if o.trials is not None]
    return {
        "size": len(values),
        "values": _digest([np.sort(values)]),
        "kinds": _unordered(np.column_stack([values, kinds])),
        "trials": _unordered(np.vstack(counted)) if counted else None,
        "n_trials": sum(map(len, counted)),
        "joined": _digest([values]),
        "by_variable": _digest(sorted((o.values.astype("f4") for o in observed), key=np.ndarray.tobytes)),
        "potentials": list(potentials[:6]),
    }


def _unordered(pairs: Array) -> str:
    return _digest([pairs[np.lexsort(pairs.astype("f4").T)]])


def _digest(arrays: Iterable[Array]) -> str:
    """In single precision, so that float32 models and rounding in a transform do not matter."""
    return hashlib.blake2b(b"".join((a.astype("<f4") + 0).tobytes() for a in arrays), digest_size=8).hexdigest()
