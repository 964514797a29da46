"""How far a set of models supports each of their terms."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymc_bridge.comparison import evidence
from pymc_bridge.comparison.table import as_table
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.messages import Code, Message

Term = frozenset[str]  # the factors of an interaction, in any order


def inclusion(
    comparison: Any, terms: Mapping[Any, Iterable[str]] | None = None, *, matched: bool = False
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

    Returns
    -------
    DataFrame
        A row for each term: ``prior_probability``, ``probability``, ``probability_mcse``,
        ``log_bf``, ``log_bf_mcse``, ``bf``, ``evidence`` and ``n_models``. The Bayes factor is
        NaN where no model lacks the term.
    """
    table = as_table(comparison)
    if failed := list(table.index[table["log_marginal"].isna()]):
        raise BridgeError(f"{failed} failed, and leaving them out would bias every term. Fix or drop those models.")
    details = table.attrs["details"]
    if unreliable := [name for name in table.index if not details[name]["reliable"]]:
        text = f"the results of {unreliable} are unreliable, and so is every row."
        warn([Message(Code.unreliable_models, text, "See summary() for the reasons.")])
    order = [name for name in table.attrs["prior"] if name in table.index]
    written = {name: _terms_of(name, terms or {}, details[name]["terms"]) for name in order}
    stored = {label: own for name in order for label, own in details[name]["factors"].items()}
    factors = {label: frozenset(stored.get(label) or _factors(label)) for own in written.values() for label in own}
    labels = {factors[label]: label for own in reversed(written.values()) for label in own}
    models = [frozenset(factors[label] for label in written[name]) for name in table.index]
    with np.errstate(divide="ignore"):
        log_prior = np.log([table.attrs["prior"][name] for name in table.index])
    every = dict.fromkeys(factors.values())
    if not every:
        raise BridgeError("No model has a term. Pass terms={name: ['a', 'b', ...]}.")
    rows = [_row(table, log_prior, *_sides(term, models, matched)) for term in every]
    result = pd.DataFrame(rows, pd.Index([labels[term] for term in every], name="term"))
    result.insert(5, "bf", evidence.bayes_factors(result["log_bf"].to_numpy()))
    if unreliable:
        result["evidence"] = ""
    result.attrs = {"matched": matched}
    return result


def _terms_of(name: Any, given: Mapping[Any, Iterable[str]], stored: list[str] | None) -> list[str]:
    terms = given.get(name, stored)
    if terms is None:
        raise BridgeError(f"{name!r} is no Bambi model, so its terms are unknown. Pass terms={{{name!r}: [...]}}.")
    return [terms] if isinstance(terms, str) else list(terms)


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


def _row(table: pd.DataFrame, log_prior: np.ndarray, with_term: np.ndarray, without_term: np.ndarray) -> dict[str, Any]:
    log_masses, errors, used = (
        table["log_marginal"].to_numpy() + log_prior,
        table["mcse"].to_numpy(),
        with_term | without_term,
    )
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
        "evidence": evidence.directed_grade(log_bf),
        "n_models": int(used.sum()),
    }
