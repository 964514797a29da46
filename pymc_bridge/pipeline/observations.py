"""What a model's likelihood is a probability or density of."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.core.outcomes import Kind, Outcomes, read_counts, read_reals
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.audit import Audit
from pymc_bridge.model.conditional import elementwise_density
from pymc_bridge.model.families import binomial_trials, ingredients
from pymc_bridge.model.snapshot import Array, Snapshot
from pymc_bridge.pipeline.transformed import SCALES

CENSORING = {"Censored", "Clip", "Maximum", "Minimum", "ScalarMaximum", "ScalarMinimum"}
MAY_HAVE_POINT_MASSES = {"Censored", "Hurdle", "DiracDelta", "CustomSymbolicDist"}


@dataclass(frozen=True)
class Observed:
    name: str
    values: Array  # flat, and with any declared transform undone
    outcomes: Outcomes
    trials: Array | None
    log_jacobian: float | None
    is_single_precision: bool


def read_observed(
    snapshot: Snapshot, audit: Audit, draws: Mapping[str, Array], transformed: Mapping[str, str], weighted: bool
) -> list[Observed]:
    """`draws` are a few values of each free variable. A `weighted` likelihood is not meant to be normalised."""
    names = [rv.name for rv in snapshot.observations]
    if any(name not in names or scale not in SCALES for name, scale in transformed.items()):
        raise BridgeError(f"`transformed` must map the observed variables {names} to one of {list(SCALES)}.")
    found = []
    for rv, given in snapshot.observations.items():
        values, log_jacobian = np.asarray(given, float), None
        outcomes = _outcomes(rv, values, snapshot, draws, measure=rv in audit.unproved and not weighted)
        trials = binomial_trials(rv, snapshot)
        trials, values = None if trials is None else np.broadcast_to(trials, values.shape).ravel(), values.ravel()
        if scale := transformed.get(rv.name):
            (back, log_slope), has_density = SCALES[scale], outcomes.kinds == Kind.DENSITY
            log_jacobian = float(log_slope(values[has_density]).sum())
            if not np.isfinite(log_jacobian) or not has_density.any():
                raise BridgeError(f"{rv.name!r} has no density on the {scale} scale. Leave it out of `transformed`.")
            values = back(values)
        found.append(Observed(rv.name, values, outcomes, trials, log_jacobian, given.dtype == "float32"))
    return found


def _outcomes(rv: Variable, y: Array, snapshot: Snapshot, draws: Mapping[str, Array], measure: bool) -> Outcomes:
    contents, is_real = ingredients(rv, snapshot.model), rv.dtype.startswith("float")
    kind = Kind.MASS if not is_real else Kind.SIMPLEX if "Dirichlet" in contents else Kind.DENSITY
    plain = Outcomes(np.full(y.size, kind), np.nan if measure and y.size else 0.0)
    if not y.size or not (measure or contents & MAY_HAVE_POINT_MASSES):
        return plain
    parents = {parent: draws[parent.name] for parent in snapshot.free_parents(rv.owner.inputs)}
    log_f = elementwise_density(rv, snapshot, parents, y)
    if log_f is None:
        return plain
    cases = np.tile(y.ravel(), len(next(iter(parents.values()), [None])))
    may_censor = bool(contents & CENSORING and contents & MAY_HAVE_POINT_MASSES)
    try:
        found = read_reals(log_f, cases, measure) if is_real else read_counts(log_f, cases, measure, may_censor)
    except (IndexError, ValueError):  # a value may serve as an index
        return plain
    return found._replace(kinds=found.kinds.reshape(-1, y.size).max(0))
