"""Turns what users pass as a model's result into the result, computing it where it is missing."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge._compat import Trace, set_group
from pymc_bridge.comparison import loo
from pymc_bridge.compute import estimate
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.arguments import resolve_model
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.executors import run_with_progress
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.problem import Problem, prepare
from pymc_bridge.pipeline.runtime import running
from pymc_bridge.pipeline.target import posterior_target
from pymc_bridge.pipeline.transformed import untransformed_name
from pymc_bridge.results import group
from pymc_bridge.results.identity import is_result_of


@dataclass(frozen=True)
class Entry:
    """One model's result, or the failure to get one."""

    result: xr.Dataset | Exception
    is_pair: bool = False
    score: loo.Score | None = None


def entries_for(
    sources: Mapping[Hashable, Any],
    declarations: Declarations,
    rng: np.random.Generator,
    executor: Executor | None = None,
    with_loo: bool = False,
) -> dict[Hashable, Entry]:
    """Each new result is stored in its trace as it arrives, so that Ctrl-C keeps the finished ones."""
    seeds = dict(zip(sources, rng.spawn(len(sources)), strict=True))
    pairs = {name: source for name, source in sources.items() if _is_pair(source)}
    entries = {name: _stored(name, source, with_loo) for name, source in sources.items() if name not in pairs}
    # Jobs are made on demand, so that only those in progress hold a copy of their draws.
    jobs = (_job(trace, model, declarations, with_loo, seeds[name]) for name, (trace, model) in pairs.items())
    for (name, (trace, _)), outcome in zip(
        pairs.items(), run_with_progress(jobs, len(pairs), executor, "Models"), strict=True
    ):
        entry = entries[name] = Entry(outcome) if isinstance(outcome, Exception) else outcome
        if isinstance(entry.result, xr.Dataset) and trace is not None:
            set_group(trace, group.GROUP, entry.result)
    return {name: entries[name] for name in sources}


def _stored(name: Hashable, source: Any, with_loo: bool) -> Entry:
    try:
        result, trace = group.read(source), None if isinstance(source, xr.Dataset) else source
        return Entry(result, score=loo.score_trace(trace, float(result["log_jacobian"])) if with_loo else None)
    except BridgeError as error:
        raise BridgeError(f"{name!r}: {error}") from None


def _job(
    trace: Trace, model: Any, declarations: Declarations, with_loo: bool, rng: np.random.Generator
) -> Callable[[], Entry]:
    """The pair is prepared here, since a problem can be sent to another process and a Bambi model cannot."""
    stored = None
    with suppress(BridgeError):  # there is none, or it is of other draws
        stored = group.read(trace)
    declarations = declarations.with_defaults(group.declarations_of(trace))
    try:
        problem = prepare(trace, model, declarations.about(resolve_model(trace, model)))
    except Exception as error:
        return partial(Entry, error)
    if with_loo:
        loo.check_pointwise(problem)
    return partial(_compute, problem, trace, stored, with_loo, rng)


def _compute(
    problem: Problem, trace: Trace, stored: xr.Dataset | None, with_loo: bool, rng: np.random.Generator
) -> Entry:
    """A stored result is kept if it is of this model."""
    with running() as runtime:
        target = posterior_target(problem, runtime)
        if stored is None or not is_result_of(stored, target):
            stored = estimate(target, settings_for(), rng, trace)
    return Entry(stored, True, loo.score_problem(problem) if with_loo else None)


def checked_declarations(sources: Mapping[Hashable, Any], declarations: Declarations) -> Declarations:
    """Each name must be one that some model has."""
    models, declared = [], []
    for source in sources.values():
        try:
            if _is_pair(source):
                models.append(resolve_model(*source))
            else:
                used = group.record(group.read(source), "declared")
                declared += [name for names in used.values() for name in names]
                declared += [untransformed_name(*item) for item in used["transformed"].items()]
        except BridgeError:  # reported with that model's result
            return declarations
    declarations = declarations.resolved(models)
    declarations.check_names(models, declared)
    return declarations


def _is_pair(source: Any) -> bool:
    return isinstance(source, tuple | list) and len(source) == 2
