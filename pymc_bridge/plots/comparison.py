"""Bayes factors across models, and across priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from pymc_bridge.comparison.rows import named_rows, read_rows, reference_of
from pymc_bridge.comparison.table import as_table
from pymc_bridge.errors import BridgeError
from pymc_bridge.formatting import exponential, probability
from pymc_bridge.plots.canvas import axes, evidence_scale, label_rows, literal, n_lines, points


def plot_compare(comparison: Any, *, max_models: int = 30, scale: str = "kass-raftery", ax: Axes | None = None) -> Axes:
    """Each model's Bayes factor, with two standard errors, over the grades of evidence.

    Parameters
    ----------
    comparison : DataFrame or mapping
        A table from `compare`, `compare_terms` or `hypothesis`, or the first argument of `compare`.
        Unreliable results are drawn hollow.
    max_models : int
        Only so many rows from the top of the table are drawn, and the title then says so.
    scale : {"kass-raftery", "jeffreys"}
    ax : Axes, optional
        Its data are log Bayes factors.

    Examples
    --------
    >>> pb.plot_compare(table).figure.savefig("models.pdf")
    """
    table = as_table(comparison)
    rows = read_rows(table)
    reference = "the full model" if "log_bf_complement" in table else reference_of(rows, table)[0]
    shown = {row.name: row.cells | {"reliable": row.reliable} for row in rows[:max_models]}  # type: ignore[operator]
    ax = _bayes_factors(shown, ("the row", reference), scale, ax)
    ax.set_xlabel(f"Bayes factor against {literal(reference)}")
    if len(shown) < len(rows):
        ax.set_title(f"the first {len(shown):,} of {len(rows):,} models", pad=50)
    return ax


def plot_inclusion(table: pd.DataFrame, *, scale: str = "kass-raftery", ax: Axes | None = None) -> Axes:
    """Each term's inclusion Bayes factor, beside its prior and posterior probability.

    Parameters
    ----------
    table : DataFrame
        From `inclusion`.
    scale : {"kass-raftery", "jeffreys"}
    ax : Axes, optional

    Examples
    --------
    >>> pb.plot_inclusion(pb.inclusion(table))
    """
    rows = named_rows(table, ["log_bf", "log_bf_mcse", "prior_probability", "probability", "evidence"], "inclusion")
    for row in rows.values():
        row["reliable"] = isinstance(row["evidence"], str) and bool(row["evidence"])
        row["note"] = f"   P: {probability(row['prior_probability'], 2)} to {probability(row['probability'], 2)}"
    ax = _bayes_factors(rows, ("including the term", "leaving it out"), scale, ax)
    ax.set_xlabel("inclusion Bayes factor")
    return ax


def _bayes_factors(rows: Mapping[Any, Mapping[str, Any]], sides: tuple[str, str], scale: str, ax: Axes | None) -> Axes:
    log_bf, errors, reliable = (
        np.array([row[key] for row in rows.values()]) for key in ("log_bf", "log_bf_mcse", "reliable")
    )
    ax = axes(ax, n_lines(rows))
    points(ax, log_bf, range(len(rows)), errors, reliable, "x")
    evidence_scale(ax, "x", log_bf, errors, sides, scale)
    label_rows(ax, rows)
    values = [exponential(row["log_bf"]) + row.get("note", "") for row in rows.values()]
    ax.secondary_yaxis("right").set_yticks(range(len(rows)), values, fontsize="small")
    return ax


def plot_sensitivity(sensitivity: xr.Dataset, *, scale: str = "kass-raftery", ax: Axes | None = None) -> Axes:
    """The Bayes factor under each prior; without a null, the log marginal likelihood.

    Parameters
    ----------
    sensitivity : Dataset
        From `prior_sensitivity`. Unreliable points are drawn hollow. With ``loo=True`` a dashed
        line shows how the predictive score changes from its mean.
    scale : {"kass-raftery", "jeffreys"}
    ax : Axes, optional

    Examples
    --------
    >>> pb.plot_sensitivity(pb.prior_sensitivity(idata, model, var_names="slope", null="slope = 0"))
    """
    if not isinstance(sensitivity, xr.Dataset) or "refitted" not in sensitivity:
        raise BridgeError("plot_sensitivity takes what prior_sensitivity returned.")
    names = sensitivity.attrs["var_names"]
    table = (sensitivity.sortby("prior") if names else sensitivity).to_dataframe()
    against_null = "log_bf" in table
    values, errors = (
        table[c] for c in (("log_bf", "log_bf_mcse") if against_null else ("log_marginal_likelihood", "mcse"))
    )
    sides = sensitivity.attrs.get("alternative", "the model"), sensitivity.attrs.get("null", "the null model")
    quantity = f"Bayes factor against\n{literal(sides[1])}" if against_null else "log marginal likelihood"
    fitted = float(table["prior_scale"].iloc[0] / table.index[0]) if "prior_scale" in table else 1.0
    ax = axes(ax, 7 if names else n_lines(table.index))
    place = fitted * table.index.to_numpy() if names else np.arange(len(table))
    order = slice(None, None, 1 if names else -1)  # labelled priors run down the page
    x, y = (place, values)[order]
    points(ax, x, y, errors, table["reliable"], "y" if names else "x")
    if "elpd_loo" in table:
        score = table["elpd_loo"] - table["elpd_loo"].mean() + values.mean()
        ax.plot(*(place, score)[order], "--", color="C1", label="LOO score, shifted")
        ax.legend(frameon=False)
    if names:
        ax.plot(place, values, color="C0")
        unit = "" if "prior_scale" in table else ", in multiples of the fitted one"
        ax.set(xscale="log", xlabel=f"prior scale of {literal(names)}{unit}", ylabel=quantity)
        ax.axvline(fitted, color="C3", lw=1, label="fitted prior")
        ax.legend(frameon=False)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xticks([], minor=True)
        ax.set_xticks(place[:: len(place) // 12 + 1], [f"{width:.3g}" for width in place[:: len(place) // 12 + 1]])
        for crossing in np.atleast_1d(sensitivity.attrs.get("crossings", [])):
            ax.axvline(fitted * crossing, color="0.3", ls=":", lw=1)
    else:
        label_rows(ax, table.index)
        ax.set_xlabel(quantity)
    if against_null:
        evidence_scale(ax, "y" if names else "x", values, errors, sides, scale)
    return ax
