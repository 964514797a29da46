"""The diagnostics of one stored result."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pymc_bridge.errors import BridgeError
from pymc_bridge.plots.canvas import N_ERRORS, axes
from pymc_bridge.results.group import read


def plot_overlap(result: Any, *, ax: Axes | None = None) -> Axes:
    """The log ratios of posterior to proposal at both sets of points. The more they overlap, the better.

    Parameters
    ----------
    result
        A trace with the ``log_marginal`` group, or that group.
    ax : Axes, optional

    Examples
    --------
    >>> pb.plot_overlap(idata)
    """
    group, ax = _sampled(result), axes(ax)
    for colour, side, label in (("C0", "posterior", "posterior draws"), ("C1", "proposal", "proposal points")):
        ax.fill_between(
            group["log_ratio"], group[f"{side}_share"], step="mid", color=colour, alpha=0.5, lw=0, label=label
        )
    ax.set(xlabel="log (posterior / proposal)", ylabel="share", title=f"overlap {float(group['overlap']):.0%}")
    ax.set_ylim(0, 1.35 * ax.get_ylim()[1])
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def plot_chains(result: Any, *, ax: Axes | None = None) -> Axes:
    """The balanced bridge on each chain's draws alone, with two standard errors, about the result.

    The parameters are those of `plot_overlap`.

    Examples
    --------
    >>> pb.plot_chains(idata)
    """
    group, ax = _sampled(result), axes(ax)
    deviation = _deviation(ax, group, "chain_estimate")
    ax.errorbar(group["source_chain"], deviation, N_ERRORS * float(group["chain_mcse"]), fmt="o", color="C0", capsize=3)
    ax.set(xlabel="chain", title="estimate by chain")
    return ax


def plot_iterations(result: Any, *, ax: Axes | None = None) -> Axes:
    """The path of the iteration, about its end and two standard errors.

    The parameters are those of `plot_overlap`.

    Examples
    --------
    >>> pb.plot_iterations(idata)
    """
    group, ax = _sampled(result), axes(ax)
    ax.plot(group["iteration"], _deviation(ax, group, "iteration_path"), "o-", color="C0")
    ax.set(xlabel="iteration", title="converged" if group["converged"] else "not converged")
    return ax


def plot_diagnostics(result: Any, *, ax: Sequence[Axes] | None = None) -> np.ndarray:
    """`plot_overlap`, `plot_chains` and `plot_iterations` on three axes, which it returns.

    Examples
    --------
    >>> pb.plot_diagnostics(idata)
    """
    group = _sampled(result)
    panels = np.ravel(plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")[1] if ax is None else np.array(ax))
    if len(panels) != 3:
        raise BridgeError(f"plot_diagnostics draws on three axes, not {len(panels)}.")
    for plot, panel in zip((plot_overlap, plot_chains, plot_iterations), panels, strict=True):
        plot(group, ax=panel)
    return panels


def _sampled(result: Any) -> xr.Dataset:
    group = read(result)
    if "iteration_path" not in group:
        raise BridgeError("The result is exact, and has no diagnostics to plot.")
    return group


def _deviation(ax: Axes, group: xr.Dataset, name: str) -> xr.DataArray:
    reach = N_ERRORS * float(group["mcse"])
    ax.axhspan(-reach, reach, color="C0", alpha=0.15, lw=0)
    ax.axhline(0, color="0.3", lw=1)
    ax.set_ylabel("difference from the result")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return group[name] - group["log_marginal_likelihood"]
