"""Turns what users pass as a model's result into the result, computing it where it is missing."""

from collections.abc import Hashable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from . import results
from ._compat import Trace, set_group
from .compute import estimate, settings_for
from .errors import BridgeError
from .parallel import run_all
from .problem import Declarations, Problem, prepare, resolve_model
from .runtime import working


@dataclass(frozen=True)
class Entry:
    """A result or the failure to get one, with the trace and the model where they were given."""

    result: xr.Dataset | Exception | None
    trace: Trace = None
    model: Any = None
    declarations: Declarations = Declarations()


def gather(
    sources: Mapping[Hashable, Any], declarations: Declarations, rng: np.random.Generator, executor: Executor | None
) -> dict[Hashable, Entry]:
    """Each new result is stored in its trace as it arrives, so that Ctrl-C keeps the finished ones."""
    entries = {name: _entry(name, source, declarations) for name, source in sources.items()}
    seeds = dict(zip(entries, rng.spawn(len(entries)), strict=True))
    jobs = {}
    for name, entry in entries.items():
        if entry.model is not None:
            try:  # here, since a Bambi model cannot be sent to another process, and its problem can
                problem = prepare(entry.trace, entry.model, entry.declarations)
                jobs[name] = partial(_compute, problem, entry.trace, entry.result, seeds[name])
            except Exception as error:
                entries[name] = replace(entry, result=error)
    for name, outcome in zip(jobs, run_all(list(jobs.values()), executor), strict=True):
        entry = entries[name] = replace(entries[name], result=outcome)
        if isinstance(outcome, xr.Dataset) and entry.trace is not None:
            set_group(entry.trace, results.GROUP, outcome)
    return entries


def _entry(name: Hashable, source: Any, declarations: Declarations) -> Entry:
    if not (isinstance(source, tuple | list) and len(source) == 2):
        try:
            return Entry(results.read(source), source if not isinstance(source, xr.Dataset) else None)
        except BridgeError as error:
            raise BridgeError(f"{name!r}: {error}") from None
    trace, model = source
    try:
        pymc_model = resolve_model(trace, model)
    except BridgeError as error:
        return Entry(error)
    stored = None
    with suppress(BridgeError):  # there is none, or it is of other draws
        stored = results.read(trace)
        declarations = declarations.over(Declarations(**results.record(stored, "declared")))
    return Entry(stored, trace, pymc_model if model is None else model, declarations.about(pymc_model))


def _compute(problem: Problem, trace: Trace, stored: Any, rng: np.random.Generator) -> xr.Dataset:
    """A stored result stands if it is of this very model."""
    with working() as tally:
        problem = replace(problem, tally=tally)
        if stored is not None and problem.gave(stored):
            return stored
        return estimate(problem, settings_for(), rng, trace)
