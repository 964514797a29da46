"""The Bayes factor table."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_bridge.comparison import evidence
from pymc_bridge.comparison.comparability import about_shared_priors, check_comparable
from pymc_bridge.comparison.frame import Table
from pymc_bridge.comparison.loo import COLUMNS as LOO_COLUMNS
from pymc_bridge.comparison.loo import clearly_better
from pymc_bridge.comparison.sources import Entry, checked_declarations, entries_for
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.messages import Code, Message
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.progress import showing_progress
from pymc_bridge.pipeline.runtime import Seed, generator
from pymc_bridge.results.group import describe, headline

MAX_NAMED = 6


def compare(
    results: Mapping[Any, Any],
    *,
    prior: Mapping[Any, float] | Sequence[float] | None = None,
    reference: Hashable | None = None,
    scale: str = "kass-raftery",
    loo: bool = False,
    check_data: bool = True,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    transformed: Mapping[str, str] | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Rank models by marginal likelihood, with Bayes factors and posterior probabilities.

    Parameters
    ----------
    results : mapping
        From each model's name to a trace with the ``log_marginal`` group, to that group, or to
        an ``(idata, model)`` pair. A pair's result is computed and stored unless its trace
        holds that of the same model.
    prior : mapping or sequence of float, optional
        Prior model probabilities, by name or in the order of ``results``; they need not sum to
        one. Equal by default.
    reference : optional
        The name of the model that Bayes factors are against. By default the best.
    scale : {"kass-raftery", "jeffreys"}
        The grades of ``evidence``.
    loo : bool
        Whether to add ``elpd_loo``, ``elpd_loo_se``, ``loo_reliable`` and ``loo_rank``.
    check_data : bool
        Whether to refuse models of different observations.
    potentials, improper, transformed : optional
        As in `compute_log_marginal`. Each pair takes the names that its model has.
    random_seed : int or Generator, optional
    progressbar : bool
    executor : concurrent.futures.Executor, optional
        Where to compute the pairs.

    Returns
    -------
    DataFrame
        A row for each model, best first: ``rank``, ``log_marginal``, ``mcse``, ``log_bf``,
        ``log_bf_mcse``, ``bf``, ``weight`` (the posterior model probability), ``weight_mcse``,
        ``evidence`` (empty if a result is unreliable) and ``warning``.
        A pair that failed comes last, with NaN for its numbers.

    Examples
    --------
    >>> pb.compare({"effect": (idata, model), "null": (None, null)}, reference="null")
    """
    if not isinstance(results, Mapping) or len(results) < 2:
        raise BridgeError("compare needs a dict of at least two models, such as {'full': idata, 'null': other}.")
    check_reference(reference, list(results))
    evidence.grades(scale)
    probabilities = prior_probabilities(prior, list(results))
    declarations = checked_declarations(results, Declarations(potentials, improper, transformed))
    with showing_progress(progressbar):
        entries = entries_for(results, declarations, generator(random_seed), executor, loo)
    table, messages = tabulate(entries, probabilities, reference, scale, partial(_checks, check_data=check_data))
    warn(messages)
    return table


def _checks(results: Mapping[Hashable, xr.Dataset], check_data: bool) -> list[Message]:
    return [*check_comparable(results, check_data), *about_shared_priors(results)]


def check_reference(reference: Hashable | None, names: Sequence[Hashable]) -> None:
    if reference is not None and reference not in names:
        raise BridgeError(f"The reference {reference!r} is not among the models {names[:20]}. Name one of them.")


def tabulate(
    entries: Mapping[Any, Entry],
    probabilities: Mapping[Hashable, float],
    reference: Hashable | None,
    scale: str,
    check: Callable[[Mapping[Hashable, xr.Dataset]], list[Message]],
) -> tuple[pd.DataFrame, list[Message | str]]:
    """The table, and what to warn of."""
    done = {name: entry.result for name, entry in entries.items() if isinstance(entry.result, xr.Dataset)}
    failures = {name: entry.result for name, entry in entries.items() if isinstance(entry.result, Exception)}
    messages = [Message(Code.model_failed, f"{name!r} has no result.", str(error)) for name, error in failures.items()]
    if len(done) < 2 or reference in failures or not any(probabilities[name] for name in done):
        raise BridgeError(" ".join(map(str, messages))) from next(iter(failures.values()))
    messages += check(done)
    table = _table(done, probabilities, reference, scale)
    ranks, base = table["rank"].to_dict(), table.index[0] if reference is None else reference
    details: dict[Hashable, dict[str, Any]] = {
        name: describe(result) | {"rank": ranks[name], "prior_probability": probabilities[name]}
        for name, result in done.items()
    }
    if any(entry.score for entry in entries.values()):
        table = table.join(_loo_columns({name: entries[name] for name in done}))
        messages += _ranked_differently({name: entries[name] for name in ranks})
    if failures:
        table = table.reindex([*table.index, *failures]).assign(rank=range(len(entries)))
        table.loc[list(failures), "warning"] = [f"failed: {error}" for error in failures.values()]
        table.loc[list(failures), "evidence"] = ""
    table = Table(table)
    table.attrs = {"prior": probabilities, "reference": base, "messages": list(map(str, messages)), "details": details}
    unwarned = [name for name in done if entries[name].is_pair or not details[name]["reliable"]]
    return table, [*messages, *_grouped({name: details[name]["messages"] for name in unwarned})]


def as_table(comparison: Any) -> pd.DataFrame:
    """A table from `compare`, given either that or its first argument."""
    return comparison if isinstance(comparison, pd.DataFrame) else compare(comparison)


def prior_probabilities(prior: Any, names: Sequence[Hashable]) -> dict[Hashable, float]:
    refusal = BridgeError(
        f"`prior` must give each of {list(names)} one finite, non-negative number, not all zero; it is {prior!r}."
    )
    try:
        by_name = isinstance(prior, Mapping | pd.Series)
        given = [1] * len(names) if prior is None else [prior[name] for name in names] if by_name else prior
        values = np.array(given, float).reshape(len(names))
    except (KeyError, TypeError, ValueError):
        raise refusal from None
    if (by_name and len(prior) != len(names)) or not (values >= 0).all() or not 0 < values.sum() < np.inf:
        raise refusal
    return dict(zip(names, (values / values.sum()).tolist(), strict=True))


def _table(
    results: Mapping[Hashable, xr.Dataset], prior: Mapping[Hashable, float], reference: Hashable | None, scale: str
) -> pd.DataFrame:
    names = sorted(results, key=lambda name: -float(results[name]["log_marginal_likelihood"]))
    values, errors = (
        np.array([float(results[name][key]) for name in names]) for key in ("log_marginal_likelihood", "mcse")
    )
    rows = np.arange(len(names))
    base = 0 if reference is None else names.index(reference)
    log_bf = values - values[base]
    reliable = np.array([bool(results[name]["reliable"]) for name in names])
    graded = np.where(reliable & reliable[base], log_bf, np.nan)
    with np.errstate(divide="ignore"):
        log_masses = values + np.log([prior[name] for name in names])
    weight, weight_mcse = np.transpose([evidence.probability(log_masses, errors, rows == row) for row in rows])
    columns = {
        "rank": rows,
        "log_marginal": values,
        "mcse": errors,
        "log_bf": log_bf,
        "log_bf_mcse": np.hypot(errors, errors[base]) * (rows != base),
        "bf": evidence.bayes_factors(log_bf),
        "weight": weight,
        "weight_mcse": weight_mcse,
        "evidence": [
            "reference" if row == base else evidence.in_words(graded[row], "this model", "the reference", scale)
            for row in rows
        ],
        "warning": [headline(results[name]) for name in names],
    }
    return pd.DataFrame(columns, index=pd.Index(names, tupleize_cols=False))


def _loo_columns(entries: Mapping[Hashable, Entry]) -> pd.DataFrame:
    scores = [entry.score[:3] for entry in entries.values() if entry.score]
    columns = pd.DataFrame(scores, pd.Index(list(entries), tupleize_cols=False), LOO_COLUMNS)
    return columns.assign(loo_rank=columns["elpd_loo"].rank(ascending=False, method="first").astype(int) - 1)


def _ranked_differently(entries: Mapping[Hashable, Entry]) -> Iterator[Message]:
    """`entries` are in the order of their Bayes factors."""
    scores = [(name, entry.score) for name, entry in entries.items() if entry.score]
    reversals = [
        f"{worse!r} (rank {j}) above {better!r} (rank {i})"
        for (i, (better, a)), (j, (worse, b)) in combinations(enumerate(scores), 2)
        if clearly_better(b, a)
    ]
    if reversals:
        yield Message(
            Code.rankings_differ,
            f"against the Bayes factors, LOO clearly puts {', '.join(reversals[:MAX_NAMED])}.",
            "Use LOO to judge the posterior's predictions, and Bayes factors to judge the prior's.",
        )


def _grouped(messages: Mapping[Hashable, Sequence[str]]) -> list[str]:
    """Each message once, after the names of the models that have it."""
    names: dict[str, list[Hashable]] = {}
    for name, own in messages.items():
        for message in own:
            names.setdefault(message, []).append(name)
    return [
        f"{'All models' if len(having) == len(messages) > MAX_NAMED else having}: {message}"
        for message, having in names.items()
    ]
