"""How far a set of models supports each of their terms."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_bridge.arguments import listed
from pymc_bridge.comparison import evidence
from pymc_bridge.comparison.frame import Table
from pymc_bridge.comparison.rows import Row, column, log_priors, read_rows
from pymc_bridge.comparison.table import as_table
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.messages import Code, Message

Term = frozenset[str]  # the factors of an interaction, in any order


def inclusion(
    comparison: Any,
    terms: Mapping[Any, Iterable[str]] | None = None,
    *,
    matched: bool = False,
    scale: str = "kass-raftery",
) -> pd.DataFrame:
    """Posterior inclusion probabilities and inclusion Bayes factors.

    Parameters
    ----------
    comparison : DataFrame or mapping
        A table from `compare`, whose prior model probabilities are used, or its first argument.
    terms : mapping, optional
        From a model's name to its terms, with interactions written ``"a:b"``. Those of Bambi
        models are read from their formulas.
    matched : bool
        Whether to set each model that has a term against the same model without it only.
        Models that hold an interaction of the term are then left out.
    scale : {"kass-raftery", "jeffreys"}
        The grades of ``evidence``.

    Returns
    -------
    DataFrame
        A row for each term: ``prior_probability``, ``probability``, ``probability_mcse``,
        ``log_bf``, ``log_bf_mcse``, ``bf``, ``evidence`` and ``n_models``. A term that every model
        has gets no row.

    Examples
    --------
    >>> pb.inclusion(pb.compare_terms(idata, model), matched=True)
    """
    rows = read_rows(as_table(comparison))
    if failed := [row.name for row in rows if row.failed]:
        raise BridgeError(f"{failed} failed, and leaving them out would bias every term. Fix or drop those models.")
    if unreliable := [row.name for row in rows if not row.reliable]:
        text = f"the results of {unreliable} are unreliable, and so is every row."
        warn([Message(Code.unreliable_models, text, "See summary() for the reasons.")])
    written = [_terms_of(row, terms or {}, rows) for row in rows]
    stored = {label: own for row in rows if row.details for label, own in row.details["factors"].items()}
    labels = (label for own in sorted(written, key=len, reverse=True) for label in own)
    factors = {label: frozenset(stored.get(label) or _factors(label)) for label in labels}
    models = [frozenset(factors[label] for label in own) for own in written]
    tested = {term: label for label, term in reversed(factors.items()) if not all(term in model for model in models)}
    if not tested:
        raise BridgeError("The models do not differ in any term. Pass terms={name: ['a', 'b', ...]}.")
    log_prior, values, errors = log_priors(rows), column(rows, "log_marginal"), column(rows, "mcse")
    order = [term for term in dict.fromkeys(factors.values()) if term in tested]
    found = [_row(values + log_prior, errors, log_prior, *_sides(term, models, matched)) for term in order]
    result = Table(found, pd.Index([tested[term] for term in order], name="term"))
    graded = result["log_bf"] * (np.nan if unreliable else 1)
    result.insert(5, "bf", evidence.bayes_factors(result["log_bf"].to_numpy()))
    result.insert(
        6, "evidence", [evidence.in_words(value, "including it", "leaving it out", scale) for value in graded]
    )
    result.attrs = {"matched": matched}
    return result


def _terms_of(row: Row, given: Mapping[Any, Iterable[str]], rows: Sequence[Row]) -> list[str]:
    """The names in a table from `compare_terms` are the terms, which outlast a CSV file."""
    terms = given.get(row.name, row.details and row.details["terms"])
    if terms is None and not row.details and any(" + " in str(own.name) or str(own.name) == "1" for own in rows):
        terms = [term.strip() for term in str(row.name).split(" + ") if term != "1"]
        terms = None if re.search(r"[~*|]", str(row.name)) else terms
    if terms is None:
        cause = "it is no Bambi model" if row.details else "the table has lost its details, as in a CSV file"
        raise BridgeError(f"The terms of {row.name!r} are unknown, since {cause}. Pass terms={{{row.name!r}: [...]}}.")
    return listed(terms)


def _factors(label: str) -> Term:
    return frozenset([label] if "|" in label else (factor.strip() for factor in label.split(":")))


def _sides(term: Term, models: list[frozenset[Term]], matched: bool) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the models that count for a term, and against it."""
    has = np.array([term in model for model in models])
    if not matched:
        return has, ~has
    known = set(models)
    paired = np.array([model ^ {term} in known and not any(term < other for other in model) for model in models])
    return has & paired, ~has & paired


def _row(
    log_masses: np.ndarray, errors: np.ndarray, log_prior: np.ndarray, with_term: np.ndarray, without_term: np.ndarray
) -> dict[str, Any]:
    used = with_term | without_term
    posterior_odds, log_bf_mcse = evidence.log_odds(log_masses, errors, with_term, without_term)
    log_bf = posterior_odds - evidence.log_odds(log_prior, errors, with_term, without_term)[0]
    before, after = (
        evidence.probability(masses[used], errors[used], with_term[used])
        if np.isfinite(masses[used]).any()
        else [np.nan] * 2
        for masses in (log_prior, log_masses)
    )
    return {
        "prior_probability": before[0],
        "probability": after[0],
        "probability_mcse": after[1],
        "log_bf": log_bf,
        "log_bf_mcse": log_bf_mcse,
        "n_models": int(used.sum()),
    }
