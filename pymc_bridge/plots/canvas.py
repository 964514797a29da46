"""What the plots share: new axes, labels that stay text, and the bands of evidence."""

import textwrap
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from pymc_bridge.comparison.evidence import grades

# Error bars span this many standard errors on each side.
N_ERRORS = 2
LABEL_WIDTH = 44
MAX_TICKS = 11
# Of ten, at which an axis of Bayes factors may have a tick.
POWERS = [*np.log10([3, 10, 30, 100]), 3, 4, 6, 8, *np.outer(10.0 ** np.arange(1, 8), [1, 2, 5]).ravel()]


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


def evidence_scale(ax: Axes, along: str, log_bf: Any, errors: Any, sides: tuple[str, str], scale: str) -> None:
    """An axis of Bayes factors over the grades of evidence. `sides` name what is favoured above 1, and below."""
    starts, reach = grades(scale), N_ERRORS * np.nan_to_num(errors)
    strongest, axis = max(starts), getattr(ax, f"{along}axis")
    low, high = min(np.nanmin(log_bf - reach), -1.2), max(np.nanmax(log_bf + reach), 1.2)
    if high - low > 10 * strongest:  # the grades would otherwise be slivers
        getattr(ax, f"set_{along}scale")("symlog", linthresh=strongest, linscale=1.0)
    transform = axis.get_transform()
    ends = transform.transform([low, high])
    ends += np.array([-0.07, 0.07]) * np.ptp(ends)
    limits = transform.inverted().transform(ends)
    span, line = (ax.axvspan, ax.axvline) if along == "x" else (ax.axhspan, ax.axhline)
    edges = [*starts, max(np.abs(limits).max(), strongest)]
    for i, name in enumerate(starts.values()):
        for sign, label in ((1, name), (-1, None)) if edges[i] < np.abs(limits).max() else ():
            span(sign * edges[i], sign * edges[i + 1], color="C0", alpha=0.02 + 0.07 * i, lw=0, label=label)
    line(0, color="0.3", lw=1)
    axis.set_ticks(*_ticks(transform, ends))
    axis.set_ticks([], minor=True)
    getattr(ax, f"set_{along}lim")(limits)
    for end, (side, arrow) in enumerate(
        zip(sides[::-1], "\u2190\u2192" if along == "x" else "\u2193\u2191", strict=True)
    ):
        place = (end, 1.01) if along == "x" else (0.01, 0.02 + 0.96 * end)
        ha, va = (("left", "right")[end], "bottom") if along == "x" else ("left", ("bottom", "top")[end])
        ax.annotate(f"{arrow} favours {literal(side)}", place, xycoords="axes fraction", fontsize="small", ha=ha, va=va)
    ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1.07), ncols=6, frameon=False, fontsize="x-small", columnspacing=1
    )


def _ticks(transform: Any, ends: np.ndarray) -> tuple[list[float], list[str]]:
    """Round Bayes factors from 1 outwards, each at a distance from the one before."""
    ticks, labels = [0.0], ["1"]
    for sign in (1, -1):
        last = 0.0
        for power in POWERS:
            place = transform.transform([sign * power * np.log(10)])[0]
            if abs(place - last) > np.ptp(ends) / MAX_TICKS and ends[0] < place < ends[1]:
                number = f"{10**power:.0f}" if power < 4 else ""
                labels.append(("1/" * (sign < 0) + number) if number else f"$10^{{{sign * power:.0f}}}$")
                ticks.append(sign * power * np.log(10))
                last = place
    return ticks, labels
