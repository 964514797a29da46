"""A methods paragraph and tables for a paper."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral as Integer
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_bridge.comparison.evidence import grades
from pymc_bridge.comparison.rows import Row, log_priors, named_rows, read_rows, reference_of
from pymc_bridge.comparison.table import as_table
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.formatting import DIGITS
from pymc_bridge.messages import Code, Message
from pymc_bridge.text import methods, references, tables
from pymc_bridge.text.markup import FORMATS
from pymc_bridge.text.methods import Details, Sentence

DETAILS_LOST = Message(
    Code.details_lost,
    "the table no longer holds its models' formulas, priors and methods, which a CSV file does not keep.",
    "For a whole report, call compare on the stored results.",
)


def report(
    comparison: Any,
    *,
    format: str = "markdown",
    inclusion: pd.DataFrame | None = None,
    hypotheses: pd.DataFrame | None = None,
    sensitivity: xr.Dataset | Sequence[xr.Dataset] | None = None,
    digits: int = DIGITS,
    scale: str = "kass-raftery",
    bf01: bool = False,
) -> str:
    """Write up an analysis: the models, priors and methods, the tables, and the references.

    Anything that you should act on is given as a warning, and is not in the text.

    Parameters
    ----------
    comparison : DataFrame or mapping
        A table from `compare`, `compare_terms` or `hypothesis`, or the first argument of `compare`.
    format : {"markdown", "latex"}
        The LaTeX needs no packages. It writes its BibTeX entries to ``pymc-bridge.bib``; add
        that to your ``\\bibliography``.
    inclusion, hypotheses : DataFrame, optional
        From `inclusion` and `hypothesis`, to add as tables.
    sensitivity : Dataset or sequence of Dataset, optional
        From `prior_sensitivity`, to add as tables.
    digits : int
        The decimals of logs and probabilities, and the significant digits of Bayes factors.
    scale : {"kass-raftery", "jeffreys"}
        The grades of evidence.
    bf01 : bool
        Whether to turn each Bayes factor round.

    Returns
    -------
    str

    Examples
    --------
    >>> print(pb.report(table, inclusion=pb.inclusion(table), format="latex", scale="jeffreys"))
    """
    if format not in FORMATS:
        raise BridgeError(f"format must be one of {list(FORMATS)}, not {format!r}.")
    if not (isinstance(digits, Integer) and 0 < digits < 10):
        raise BridgeError(f"`digits` must be a whole number from 1 to 9, not {digits!r}.")
    grades(scale)
    table, style = as_table(comparison), tables.Style(digits, scale, bf01)
    hypotheses, rows = (table, []) if "log_bf_complement" in table else (hypotheses, read_rows(table))
    results = {str(row.name): row.details for row in rows if row.details}
    if hypotheses is not None and not rows and "whole" in hypotheses.attrs:
        results = {"full": hypotheses.attrs["whole"]}
    curves = [] if sensitivity is None else sensitivity if isinstance(sensitivity, list | tuple) else [sensitivity]
    captioned = [
        tables.priors_table(results),
        tables.models_table(rows, reference_of(rows, table), style) if rows else None,
        None if inclusion is None else tables.inclusion_table(inclusion, style),
        None if hypotheses is None else tables.hypotheses_table(hypotheses, style),
        *(tables.sensitivity_table(curve, number, style) for number, curve in enumerate(curves, 1)),
    ]
    remarks = methods.by_model(results, methods.remarks_on)
    items = [text if names == "all" else f"{names}: {text}" for text, names in remarks.items()]
    text = FORMATS[format](list(_sentences(results, rows, hypotheses, scale)), list(filter(None, captioned)), items)
    advice = methods.by_model(results, lambda found: found["messages"])
    warn(
        [
            *table.attrs.get("messages", []),
            *(f"{names}: {m}" for m, names in advice.items()),
            *[DETAILS_LOST] * (not results),
        ]
    )
    return text


def _sentences(
    results: Mapping[str, Details], rows: Sequence[Row], hypotheses: pd.DataFrame | None, scale: str
) -> Iterator[Sentence]:
    is_one_fit = not rows or any("dropped" in found for found in results.values())
    yield from methods.about_models(results, is_one_fit)
    if hypotheses is not None:
        words = hypotheses.attrs.get("words", {})
        texts = (words.get(text, str(text)) for text in named_rows(hypotheses, [], "hypothesis"))
        yield [f"We tested the hypothes{'i' if len(hypotheses) == 1 else 'e'}s that {'; that '.join(texts)}."]
        yield ["An equality fixes a parameter, and an inequality cuts the prior to a region and normalises it again."]
    if done := [row for row in rows if not row.failed]:
        yield from _about_model_priors(done)
    yield from methods.about_estimates(results, is_one_fit) if results else ()
    yield ["Evidence is graded on a conventional scale", references.OF_SCALES[scale], "."]
    if rows and "elpd_loo" in rows[0].cells:
        yield ["ELPD is the leave-one-out predictive score, with its standard error", references.LOO, "."]


def _about_model_priors(rows: Sequence[Row]) -> Iterator[Sentence]:
    try:
        priors = np.exp(log_priors(rows))
    except BridgeError:  # the warning says what was lost
        return
    stated = ", ".join(f"{value:.3g} for {row.name}" for row, value in zip(rows, priors, strict=True))
    sizes = [len(row.details.get("dropped", ())) if row.details else 0 for row in rows]
    if np.allclose(priors, priors[0], rtol=1e-6):
        stated = "equal"
    elif np.allclose(priors * np.bincount(sizes)[sizes], 1 / len(set(sizes))):
        stated = "equal for each number of terms"
    yield [f"Prior model probabilities were {stated}."]
