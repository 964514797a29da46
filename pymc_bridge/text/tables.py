"""The tables of a report, as rows of text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pymc_bridge.comparison.evidence import in_words
from pymc_bridge.comparison.rows import Row, is_graded, named_rows
from pymc_bridge.errors import BridgeError
from pymc_bridge.formatting import exponential, fixed, probability, small
from pymc_bridge.text.methods import Details, by_model


class Captioned(NamedTuple):
    label: str
    caption: str
    rows: Sequence[Sequence[str]]  # the first is the header
    alignment: str  # "l" or "r" for each column


@dataclass(frozen=True)
class Style:
    digits: int
    scale: str
    bf01: bool

    @property
    def headers(self) -> list[str]:
        return [f"log {self.symbol}", "MCSE", self.symbol, "Evidence"]

    @property
    def symbol(self) -> str:
        return "BF01" if self.bf01 else "BF"

    def direction(self, numerator: str, denominator: str) -> str:
        first, second = (numerator, denominator)[:: -1 if self.bf01 else 1]
        return f"{self.symbol} is the Bayes factor for {first} against {second}."

    def cells(self, row: Mapping[str, Any], numerator: str, denominator: str, reliable: bool) -> list[str]:
        log_bf = row["log_bf"] * (-1 if self.bf01 else 1)
        words = in_words(row["log_bf"], numerator, denominator, self.scale) if reliable else "unreliable"
        numbers = [fixed(log_bf, self.digits), small(row["log_bf_mcse"], self.digits), exponential(log_bf, self.digits)]
        return [*numbers, words.replace(" evidence for", " for") if np.isfinite(log_bf) else "no result"]


def priors_table(results: Mapping[str, Details]) -> Captioned | None:
    def priors(found: Details) -> list[str]:
        return [f"{name}\0{prior}" for name, prior in found["priors"].items()]

    models = by_model({name: found for name, found in results.items() if found["priors"]}, priors)
    n_columns = 2 if set(models.values()) == {"all"} else 3
    rows = [["Parameter", "Prior", "Models"], *([*text.split("\0"), names] for text, names in models.items())]
    caption = "Priors."
    if any(found["formula"] and "Intercept" in found["priors"] for found in results.values()):
        caption += " By Bambi's default, that of the intercept applies at the mean of the predictors."
    return Captioned("priors", caption, [row[:n_columns] for row in rows], "l" * n_columns) if models else None


def models_table(rows: Sequence[Row], reference: tuple[str, bool], style: Style) -> Captioned:
    (base, base_is_reliable), digits, has_loo = reference, style.digits, "elpd_loo" in rows[0].cells
    lines = [["Model", "log ML", *style.headers, "Probability", *["ELPD"] * has_loo]]
    for row in rows:
        cells = style.cells(row.cells, "this model", "the reference", row.reliable and base_is_reliable)
        cells[-1] = "reference" + ", unreliable" * (not row.reliable) if str(row.name) == base else cells[-1]
        weight = probability(row.cells.get("weight", np.nan), digits)
        lines.append([str(row.name), fixed(row.cells["log_marginal"], digits), *cells, weight])
        if has_loo:
            score = f"{fixed(row.cells['elpd_loo'], 1)} ± {fixed(row.cells['elpd_loo_se'], 1)}"
            lines[-1].append("" if row.failed else score + " (unreliable)" * (not row.cells["loo_reliable"]))
    direction = style.direction("each model", f"the reference, {base}")
    caption = f"Log marginal likelihoods (ML) and posterior model probabilities. {direction}"
    return Captioned("models", caption, lines, "lrrrrlr" + "r" * has_loo)


def inclusion_table(table: pd.DataFrame, style: Style) -> Captioned:
    rows = named_rows(table, ["prior_probability", "probability", "log_bf", "log_bf_mcse", "evidence"], "inclusion")
    lines = [["Term", "Prior", "Posterior", *style.headers]]
    for term, row in rows.items():
        probabilities = (probability(row[name], style.digits) for name in ("prior_probability", "probability"))
        lines.append([str(term), *probabilities, *style.cells(row, "including it", "leaving it out", is_graded(row))])
    over = {True: ", over matched models", False: ", over all models", None: ""}[table.attrs.get("matched")]
    caption = (
        f"Probabilities that each term is included{over}. {style.direction('the models with it', 'those without')}"
    )
    return Captioned("inclusion", caption, lines, "lrrrrrl")


def hypotheses_table(table: pd.DataFrame, style: Style) -> Captioned:
    rows = named_rows(table, ["log_bf", "log_bf_mcse", "evidence"], "hypothesis")
    has_opposite = any(np.isfinite(row.get("log_bf_complement", np.nan)) for row in rows.values())
    lines = [["Hypothesis", *style.headers, *["Against its opposite"] * has_opposite]]
    for text, row in rows.items():
        opposite = [exponential(row["log_bf_complement"], style.digits)] if has_opposite else []
        lines.append([str(text), *style.cells(row, "the hypothesis", "the full model", is_graded(row)), *opposite])
    caption = style.direction("each hypothesis", "the full model, which leaves the parameters unrestricted")
    caption += " The last column is that for the hypothesis against its opposite." * has_opposite
    return Captioned("hypotheses", caption, lines, "lrrrl" + "r" * has_opposite)


def sensitivity_table(curve: xr.Dataset, number: int, style: Style) -> Captioned:
    if not isinstance(curve, xr.Dataset) or "refitted" not in curve:
        raise BridgeError("`sensitivity` must be what prior_sensitivity returned, or a list of such results.")
    names, has_null, has_scale = curve.attrs["var_names"], "log_bf" in curve, "prior_scale" in curve.coords
    lines = [
        ["Multiple" if names else "Prior", *["Scale"] * has_scale, "log ML", *(style.headers if has_null else ["MCSE"])]
    ]
    for label, row in curve.to_dataframe().to_dict("index").items():
        own = [small(row["mcse"], style.digits) + " (unreliable)" * (not row["reliable"])]
        cells = style.cells(row, "the alternative", "the null", is_graded(row)) if has_null else own
        scale = [f"{row['prior_scale']:.3g}"] if has_scale else []
        name = f"{label:.3g}" if isinstance(label, float) else str(label)
        lines.append([name, *scale, fixed(row["log_marginal_likelihood"], style.digits), *cells])
    caption = (
        f"Sensitivity to the prior width of {names}, in multiples of the fitted one."
        if names
        else "Sensitivity to the prior."
    )
    if has_null:
        alternative, null = curve.attrs.get("alternative", "the model"), curve.attrs.get("null", "the null model")
        caption += " " + style.direction(f"the alternative ({alternative})", f"the null ({null})")
        caption += "".join(
            f" It passes 1 near a multiple of {x:.2g}." for x in np.atleast_1d(curve.attrs.get("crossings", []))
        )
    return Captioned(f"sensitivity-{number}", caption, lines, "l" + "r" * (len(lines[0]) - 2) + "rl"[has_null])
