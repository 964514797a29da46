"""What the plots share: new axes, labels that stay text, and the bands of evidence."""

import textwrap
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from pymc_bridge.comparison.evidence import GRADES

# Error bars span this many standard errors on each side.
N_ERRORS = 2
LABEL_WIDTH = 44
STRONGEST = max(GRADES)


def axes(ax: Axes | None, n_rows: int = 6) -> Axes:
    """New axes grow with their number of labelled rows."""
    return ax or plt.subplots(figsize=(8, max(3.2, 1.8 + 0.3 * n_rows)), layout="constrained")[1]


def literal(label: Any) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return textwrap.fill(str(label), LABEL_WIDTH).replace("$", r"\$")


def n_lines(labels: Iterable[Any]) -> int:
    heights = [literal(label).count("\n") + 1 for label in labels]
    return int(len(heights) * (0.45 + 0.55 * max(heights)))


def label_rows(ax: Axes, labels: Iterable[Any]) -> None:
    """The first label goes at the top."""
    texts = [literal(label) for label in labels]
    ax.set_yticks(range(len(texts)), texts, fontsize="small")
    ax.set_ylim(len(texts) - 0.5, -0.5)


def points(ax: Axes, x: Any, y: Any, errors: Any, filled: Any, along: str, **style: Any) -> None:
    """Estimates with error bars along "x" or "y". Those that cannot be trusted are hollow."""
    x, y, errors, filled = map(np.asarray, (x, y, np.nan_to_num(errors), np.asarray(filled, bool)))
    for rows, face in ((filled, None), (~filled, "white")):
        bars = {f"{along}err": N_ERRORS * errors[rows]}
        ax.errorbar(x[rows], y[rows], fmt="o", mfc=face, capsize=3, zorder=3, **bars, **{"color": "C0", **style})


def evidence_scale(ax: Axes, along: str, log_bf: Any, errors: Any) -> None:
    """Shade the grades of evidence. Past the strongest the axis turns logarithmic, if it has far to go."""
    reach = N_ERRORS * np.nan_to_num(errors)
    low, high = np.nanmin(log_bf - reach), np.nanmax(log_bf + reach)
    if np.nanmin(np.abs(log_bf)) < 2 * STRONGEST:  # further out, showing zero would flatten the curve
        low, high = min(low, 0), max(high, 0)
    axis = getattr(ax, f"{along}axis")
    if low <= 0 <= high and high - low > 10 * STRONGEST:
        getattr(ax, f"set_{along}scale")("symlog", linthresh=STRONGEST, linscale=1.0)
        decades = 10.0 ** np.arange(2, np.log10(max(high, -low)) + 1)
        axis.set_ticks(np.outer([-1, 1], [1, 3, 5, 20, *decades]).ravel())
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}".replace("-", "\N{MINUS SIGN}")))
    ends = axis.get_transform().transform([low, high])
    limits = axis.get_transform().inverted().transform(ends + np.array([-1, 1]) * (0.07 * np.ptp(ends) or 1))
    span, line = (ax.axvspan, ax.axvline) if along == "x" else (ax.axhspan, ax.axhline)
    edges = [*GRADES, max(np.abs(limits).max(), STRONGEST)]
    for i, name in enumerate(GRADES.values()):
        if edges[i] < np.abs(limits).max() and (low <= 0 <= high or edges[i] == STRONGEST):
            for sign, label in ((1, name), (-1, None)):
                span(sign * edges[i], sign * edges[i + 1], color="C0", alpha=0.03 + 0.09 * i, lw=0, label=label)
    line(0, color="0.3", lw=1)
    getattr(ax, f"set_{along}lim")(limits)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize="x-small", columnspacing=1)
