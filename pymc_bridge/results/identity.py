"""The records by which a result is known to be of one model and one set of observations."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge.model.description import prior_signature
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.target import Target
from pymc_bridge.results.fingerprint import fingerprint
from pymc_bridge.results.group import amended, record


def model_records(problem: Problem) -> dict[str, Any]:
    snapshot, audit = problem.snapshot, problem.audit
    roles = {p.name: "prior" if p in audit.prior_potentials else "likelihood" for p in snapshot.model.potentials}
    return {
        "improper": {rv.name: prior_signature(rv, snapshot) for rv in audit.improper},
        "data": fingerprint(problem.observed, [p.name for p in audit.likelihood_potentials], problem.bambi.weights),
        "factors": problem.bambi.factors,
        "terms": problem.bambi.terms,
        "declared": {
            "potentials": roles,
            "improper": [rv.name for rv in audit.improper],
            "transformed": dict(problem.declarations.transformed or {}),
        },
    }


def identity(problem: Problem) -> xr.Dataset:
    """The records that decide whether results compare, without a result."""
    return amended(xr.Dataset(), {}, model_records(problem))


def probes(target: Target) -> list[float]:
    """The log density at two fixed points. It shows a change in code that the graph only calls."""
    size = target.size
    points = np.cos(np.arange(1, 2 * size + 1)).reshape(2, size) / 2
    return np.nan_to_num(target.density.value(points)).tolist() if size else []


def is_result_of(result: xr.Dataset, target: Target) -> bool:
    expected = model_records(target.problem) | {"digest": target.problem.digest}
    same = all(record(result, name) == value for name, value in expected.items())
    return same and bool(np.allclose(record(result, "probes"), probes(target), rtol=1e-12))
