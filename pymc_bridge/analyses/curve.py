"""The Dataset of a sensitivity analysis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge.analyses.reweighting import Point
from pymc_bridge.comparison import evidence
from pymc_bridge.comparison.loo import COLUMNS as LOO_COLUMNS
from pymc_bridge.errors import BridgeError
from pymc_bridge.messages import Code, Message
from pymc_bridge.results.group import describe, headline


def curve_of(
    labels: Sequence[Any], points: Sequence[Point | Exception | None], loo: bool
) -> tuple[xr.Dataset, list[str]]:
    if not any(isinstance(point, Point) for point in points):
        raise BridgeError(f"No prior gave a result. {points[0]}") from points[0]  # type: ignore[misc]
    names = ["log_marginal_likelihood", "mcse", "refitted", "reliable", "warning", *(LOO_COLUMNS if loo else ())]
    rows, messages = [], []
    for label, point in zip(labels, points, strict=True):
        if not isinstance(point, Point):
            rows.append([np.nan, np.nan, True, False, f"failed: {point}", np.nan, np.nan, False])
            messages.append(str(Message(Code.model_failed, f"the prior {label} has no result.", str(point))))
            continue
        found = describe(point.result)
        rows.append(
            [
                found[names[0]],
                found["mcse"],
                point.refitted,
                found["reliable"],
                headline(point.result),
                *point.score[:3],
            ]
        )
        messages += [f"prior {label}: {message}" for message in found["messages"]]
    columns = {name: ("prior", [row[i] for row in rows]) for i, name in enumerate(names)}
    return xr.Dataset(columns, {"prior": [label if np.isscalar(label) else str(label) for label in labels]}), messages


def against(result: xr.Dataset, null: xr.Dataset, by_scale: bool) -> xr.Dataset:
    log_bf = result["log_marginal_likelihood"] - null["log_marginal_likelihood"]
    graded = log_bf.where(result["reliable"] & null["reliable"])
    result = result.assign(
        log_bf=log_bf,
        log_bf_mcse=np.hypot(result["mcse"], null["mcse"]),
        evidence=("prior", [evidence.in_words(value, "the alternative", "the null") for value in graded.to_numpy()]),
    )
    if by_scale:
        curve = log_bf.dropna("prior").sortby("prior")
        x, y = np.log(curve["prior"].to_numpy()), curve.to_numpy()
        before = np.flatnonzero((y[:-1] > 0) != (y[1:] > 0))
        result.attrs["crossings"] = np.exp(x[before] - y[before] * np.diff(x)[before] / np.diff(y)[before])
    return result
