"""The estimators beside each other, as differences from the bridge."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pymc_bridge.errors import BridgeError
from pymc_bridge.plots.canvas import N_ERRORS, axes, label_rows, points


def plot_estimators(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each estimator with two standard errors; hollow where those cannot be believed.

    Parameters
    ----------
    table : DataFrame
        From `compare_estimators`.
    ax : Axes, optional

    Examples
    --------
    >>> pb.plot_estimators(pb.compare_estimators(idata, model))
    """
    _require(table, "trustworthy", "compare_estimators")
    ax = axes(ax, len(table))
    points(ax, table["difference"], range(len(table)), table["mcse"], table["trustworthy"], "x")
    label_rows(ax, table.index.str.replace("_", " "))
    _difference_scale(ax, "x", table["difference"], table["mcse"])
    return ax


def plot_estimators_by_draws(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each estimator against the number of draws, with two standard errors.

    Parameters
    ----------
    table : DataFrame
        From `estimators_by_draws`.
    ax : Axes, optional

    Examples
    --------
    >>> pb.plot_estimators_by_draws(pb.estimators_by_draws(idata, model))
    """
    _require(table, "n_draws", "estimators_by_draws")
    ax = axes(ax, 8)
    table = table.assign(gap=table["log_marginal"] - table.query("estimator == 'bridge'")["log_marginal"].iloc[-1])
    for i, (name, rows) in enumerate(table.groupby("estimator", sort=False)):
        beside = rows["n_draws"] * 1.03**i  # so that the bars do not hide each other
        ax.errorbar(
            beside, rows["gap"], N_ERRORS * rows["mcse"], fmt="o-", capsize=3, label=str(name).replace("_", " ")
        )
    ax.set(xscale="log", xlabel="draws")
    ax.set_xticks(table["n_draws"].unique(), [f"{n:,}" for n in table["n_draws"].unique()])
    ax.set_xticks([], minor=True)
    _difference_scale(ax, "y", table["gap"], table["mcse"])
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    return ax


def _require(table: Any, column: str, source: str) -> None:
    if not isinstance(table, pd.DataFrame) or column not in table:
        raise BridgeError(f"This plot takes what {source} returned.")


def _difference_scale(ax: Axes, along: Literal["x", "y"], differences: pd.Series, errors: pd.Series) -> None:
    """The differences span many powers of ten, so all but the smallest are on a log scale."""
    largest = np.nanmax([*differences.abs(), *N_ERRORS * errors])
    linear = 10 ** np.ceil(np.log10(max(np.nanmin(errors) * 3, largest / 1e4)))
    getattr(ax, f"set_{along}scale")("symlog", linthresh=linear)
    ax.autoscale_view()
    getattr(ax, f"{along}axis").set_major_formatter("{x:g}")
    getattr(ax, f"set_{along}label")("difference from the bridge, in nats")
    (ax.axvline if along == "x" else ax.axhline)(0, color="0.3", lw=1)
    ax.tick_params(axis=along, labelsize="small")
