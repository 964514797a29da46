"""The submodels of a Bambi model, from its one fit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymc_bridge._compat import Trace
from pymc_bridge.analyses.fit import Fit, prepare_fit
from pymc_bridge.arguments import listed
from pymc_bridge.comparison import evidence
from pymc_bridge.comparison.sources import Entry
from pymc_bridge.comparison.table import check_reference, prior_probabilities, tabulate
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.model.pins import Pin, pin
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.executors import run_with_progress
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.runtime import Seed, generator, running
from pymc_bridge.pipeline.target import Constraint, posterior_target
from pymc_bridge.pipeline.trace_checks import check_draws
from pymc_bridge.results.group import amended

MAX_MODELS = 4096
# A job on an executor loads the compiled density anew, so each takes many models.
MAX_REMOTE_JOBS = 32


def compare_terms(
    idata: Trace,
    model: Any,
    *,
    terms: Iterable[str] | None = None,
    models: str = "all",
    prior: str | Mapping[str, float] | None = None,
    reference: str | None = None,
    scale: str = "kass-raftery",
    target_mcse: float = 0.01,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    transformed: Mapping[str, str] | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Compare the submodels of a Bambi model, from the fit of the full one.

    A submodel keeps every term that one of its interactions holds, all group-specific terms, and
    the full model's priors. There may be at most 4,096.

    Parameters
    ----------
    idata, model
        The fit of the full model. Neither is changed.
    terms : iterable of str, optional
        The common terms that may be left out. By default all.
    models : {"all", "drop_one"}
        "drop_one" leaves out one term at a time, of those that no interaction holds.
    prior : {"uniform", "beta-binomial"} or mapping, optional
        Over the models. "beta-binomial" gives each number of terms the same probability.
    reference : str, optional
        The row that Bayes factors are against. By default the best.
    scale : {"kass-raftery", "jeffreys"}
        The grades of ``evidence``.
    target_mcse, potentials, improper, transformed, random_seed, progressbar
        As in `compute_log_marginal`.
    executor : concurrent.futures.Executor, optional
        Where to compute the submodels.

    Returns
    -------
    DataFrame
        As from `compare`. A row is named by its common terms, joined by ``" + "``, or ``"1"``.

    Examples
    --------
    >>> pb.inclusion(pb.compare_terms(idata, model))
    """
    settings, rng = settings_for(target_mcse=target_mcse), generator(random_seed)
    evidence.grades(scale)
    with running(progressbar) as runtime:
        problem = prepare_fit(idata, model, Declarations(potentials, improper, transformed))
        pins = term_pins(problem, terms)
        dropped = {_name(problem, own): own for own in _submodels(problem, list(pins), models)}
        check_reference(reference, list(dropped))
        probabilities = prior_probabilities(_model_prior(prior, dropped), list(dropped))
        target = posterior_target(problem, runtime, pinnable=list(pins.values()))
        fit = Fit.of(None, target, check_draws(target), settings, rng, is_quick=True)
        work = list(zip(dropped.values(), rng.spawn(len(dropped)), strict=True))
        size = 1 if executor is None else -(-len(work) // MAX_REMOTE_JOBS)
        jobs = [partial(_entries, fit, pins, work[at : at + size]) for at in range(0, len(work), size)]
        entries = []
        for outcome in run_with_progress(jobs, len(jobs), executor, "Submodels"):
            if isinstance(outcome, Exception):
                raise outcome
            entries += outcome
    table, messages = tabulate(
        dict(zip(dropped, entries, strict=True)), probabilities, reference, scale, lambda done: []
    )
    for name, details in table.attrs["details"].items():
        details["dropped"] = dropped[name]
    warn(messages)
    return table


def term_pins(problem: Problem, terms: Iterable[str] | None) -> dict[str, Pin]:
    """What fixes each of some common terms at zero, in the formula's order."""
    bambi, snapshot = problem.bambi, problem.snapshot
    if not bambi.variables:
        raise BridgeError("compare_terms needs a Bambi model with a common term. For a PyMC model, use `hypothesis`.")
    asked = listed(bambi.variables if terms is None else terms)
    if not asked or (set(asked) - set(bambi.variables)):
        raise BridgeError(f"`terms` must list some of the common terms {list(bambi.variables)}, not {asked}.")
    variables = {term: snapshot.model[name] for term, name in bambi.variables.items() if term in asked}
    return {
        t: pin(rv, np.ones(snapshot.shape_of(rv), bool), 0.0, snapshot, problem.sample) for t, rv in variables.items()
    }


def _name(problem: Problem, dropped: Sequence[str]) -> str:
    return " + ".join(term for term in problem.bambi.variables if term not in dropped) or "1"


def _submodels(problem: Problem, optional: Sequence[str], models: str) -> list[list[str]]:
    """The terms that each leaves out."""
    if models not in ("all", "drop_one"):
        raise BridgeError(f"`models` must be 'all' or 'drop_one', not {models!r}.")
    factors = {term: set(own) for term, own in problem.bambi.factors.items()}
    holders = {term: {other for other in factors if factors[term] < factors[other]} for term in optional}
    found: list[list[str]] = [[]]
    for term in sorted(optional, key=lambda term: -len(factors[term])):
        bases = found if models == "all" else found[:1]
        found = found + [[*dropped, term] for dropped in bases if holders[term].issubset(dropped)]
        if len(found) > MAX_MODELS:
            raise BridgeError(
                f"There are over {MAX_MODELS:,} submodels. Name fewer `terms`, or pass models='drop_one'."
            )
    if len(found) < 2:
        raise BridgeError(f"None of {list(optional)} can be left out, since an interaction holds it. Name that too.")
    return found


def _model_prior(prior: Any, dropped: Mapping[str, Sequence[str]]) -> Any:
    if not isinstance(prior, str):
        return prior
    if prior not in ("uniform", "beta-binomial", "beta_binomial"):
        raise BridgeError(f"`prior` must be 'uniform', 'beta-binomial' or a mapping of probabilities, not {prior!r}.")
    sizes = Counter(map(len, dropped.values()))
    return None if prior == "uniform" else {name: 1 / sizes[len(own)] for name, own in dropped.items()}


def _entries(
    fit: Fit, pins: Mapping[str, Pin], work: Sequence[tuple[Sequence[str], np.random.Generator]]
) -> list[Entry]:
    entries, terms = [], fit.submodels.whole.problem.bambi.terms or []
    with running():
        for dropped, rng in work:
            try:
                result = fit.result(Constraint([pins[term] for term in dropped]), rng)
                entries.append(Entry(amended(result, {}, {"terms": [t for t in terms if t not in dropped]}), True))
            except BridgeError as error:
                entries.append(Entry(error))
    return entries
