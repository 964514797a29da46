"""Bayes factors across models, and across priors."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pymc_bridge.comparison.table import as_table
from pymc_bridge.errors import BridgeError
from pymc_bridge.plots.canvas import axes, evidence_scale, label_rows, literal, n_lines, points
from pymc_bridge.text.numbers import with_error


def plot_compare(comparison: Any, *, max_models: int = 30, ax: Axes | None = None) -> Axes:
    """Each model's log Bayes factor, with two standard errors, over the grades of evidence.

    Parameters
    ----------
    comparison : DataFrame or mapping
        A table from `compare`, or its first argument. Unreliable results are drawn hollow.
    max_models : int
        Only so many rows from the top of the table are drawn, and the title then says so.
    ax : Axes, optional
    """
    whole = as_table(comparison)
    table = whole.head(max_models)
    ax = axes(ax, n_lines(table.index))
    reliable = [table.attrs["details"].get(name, {}).get("reliable", False) for name in table.index]
    points(ax, table["log_bf"], range(len(table)), table["log_bf_mcse"], reliable, "x")
    evidence_scale(ax, "x", table["log_bf"], table["log_bf_mcse"])
    label_rows(ax, table.index)
    values = [with_error(*row) if row[1] > 0 else "" for row in table[["log_bf", "log_bf_mcse"]].to_numpy()]
    ax.secondary_yaxis("right").set_yticks(range(len(table)), values, fontsize="small")
    reference = "".join(f" against\n{literal(name)}" for name in whole.index[whole["evidence"] == "reference"])
    ax.set_xlabel("log Bayes factor" + reference)
    if len(table) < len(whole):
        ax.set_title(f"the first {len(table):,} of {len(whole):,} models", pad=20)
    return ax


def plot_sensitivity(sensitivity: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The log Bayes factor against the prior; without a null, the log marginal likelihood.

    Parameters
    ----------
    sensitivity : Dataset
        From `prior_sensitivity`. Unreliable points are drawn hollow. With ``loo=True`` a dashed
        line shows how the predictive score changes from its mean.
    ax : Axes, optional
    """
    if not isinstance(sensitivity, xr.Dataset) or "refitted" not in sensitivity:
        raise BridgeError("plot_sensitivity takes what prior_sensitivity returned.")
    names = sensitivity.attrs["var_names"]
    table = (sensitivity.sortby("prior") if names else sensitivity).to_dataframe()
    against_null = "log_bf" in table
    values, errors = (
        table[c] for c in (("log_bf", "log_bf_mcse") if against_null else ("log_marginal_likelihood", "mcse"))
    )
    quantity = "log Bayes factor" if against_null else "log marginal likelihood"
    ax = axes(ax, 7 if names else n_lines(table.index))
    place = table.index.to_numpy() if names else np.arange(len(table))
    order = slice(None, None, 1 if names else -1)  # labelled priors run down the page
    x, y = (place, values)[order]
    points(ax, x, y, errors, table["reliable"], "y" if names else "x")
    if "elpd_loo" in table:
        score = table["elpd_loo"] - table["elpd_loo"].mean() + values.mean()
        ax.plot(*(place, score)[order], "--", color="C1", label="LOO score, shifted")
        ax.legend(frameon=False)
    if names:
        ax.plot(place, values, color="C0")
        ax.set(xscale="log", xlabel=f"prior width of {literal(names)}, relative to the fit", ylabel=quantity)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xticks([], minor=True)
        ax.set_xticks(place[:: len(place) // 12 + 1], [f"{scale:.3g}" for scale in place[:: len(place) // 12 + 1]])
        for scale in np.atleast_1d(sensitivity.attrs.get("crossings", [])):
            ax.axvline(scale, color="0.3", ls=":", lw=1)
    else:
        label_rows(ax, table.index)
        ax.set_xlabel(quantity)
    if against_null:
        evidence_scale(ax, "y" if names else "x", values, errors)
    return ax
