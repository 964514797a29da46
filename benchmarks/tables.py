"""Markdown tables of accuracy, coverage and cost."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.records import OURS, OURS_COLD, R_METHODS, SMC, WARP3

Row = dict[str, float | str]


def render(records: pd.DataFrame) -> str:
    sections = []
    for sampler, rows in records.groupby("sampler", sort=False):
        sections += [
            f"## Sampler: {sampler}",
            "### Root mean squared error, in nats",
            "R is the better of its two methods. Failed runs are counted and left out of the error.",
            _markdown(_accuracy(rows)),
            "### Coverage of estimate ± 2 mcse",
            "A refused run counts as unreliable and not covered. The last row's mcse / RMSE is a geometric mean.",
            _markdown(_coverage(rows)),
            "### Time and memory",
            "Times are medians in seconds, and ratios are ours over pm.sample. Memory is beyond the trace.",
            _markdown(_cost(rows)),
        ]
    return "\n\n".join(sections)


def _accuracy(records: pd.DataFrame) -> pd.DataFrame:
    def describe(rows: pd.DataFrame) -> Row:
        ours = _of(rows, OURS)
        best_r = min((_of(rows, name) for name in R_METHODS), key=lambda r: np.nan_to_num(_rmse(r), nan=np.inf))
        peers = {OURS: ours, WARP3: _of(rows, WARP3), "R": best_r, SMC: _of(rows, SMC)}
        return (
            {"parameters": f"{rows.parameters.iloc[0]:,}"}
            | {name: _describe_error(runs) for name, runs in peers.items()}
            | {"R / ours": _rmse(best_r) / _rmse(ours)}
        )

    return _with_geometric_mean(_by_model(records, describe), ["R / ours"])


def _describe_error(runs: pd.DataFrame) -> str:
    if runs.empty:
        return ""
    n_failed = len(runs) - np.isfinite(runs.error).sum()
    failures = f", {n_failed} failed" if n_failed else ""
    return f"{_cell(_rmse(runs), digits=2)} (n={len(runs)}{failures})".strip()


def _coverage(records: pd.DataFrame) -> pd.DataFrame:
    def describe(runs: pd.DataFrame) -> Row:
        distance = runs.error.abs() / np.hypot(runs.mcse, runs.exact_error)
        covered = distance <= 2
        return {
            "runs": str(len(runs)),
            "covered, %": 100 * covered.mean(),
            "reliable runs covered, %": 100 * covered[runs.reliable].mean(),
            "worst error / mcse": distance.max(),
            "worst of reliable runs": distance[runs.reliable].max(),
            "mean error / mcse": (distance * np.sign(runs.error)).mean(),
            "mcse / RMSE": runs.mcse.mean() / _rmse(runs),
            "unreliable, %": 100 * (~runs.reliable).mean(),
        }

    ours = _of(records, OURS)
    table = _by_model(ours, describe)
    # Pooling the ratio would let the least accurate model decide it.
    overall = describe(ours) | {"mcse / RMSE": _geometric_mean(table["mcse / RMSE"])}
    return _with_row(table, "all", overall)


def _cost(records: pd.DataFrame) -> pd.DataFrame:
    def times(runs: pd.DataFrame, label: str) -> Row:
        sampling, ours = runs.sampling_seconds.dropna().median(), runs.seconds.dropna().median()
        return {f"pm.sample, {label}": sampling, f"ours, {label}": ours, f"ratio, {label}": ours / sampling}

    def describe(rows: pd.DataFrame) -> Row:
        ours = _of(rows, OURS)
        footprint = {
            "CPU ratio": (ours.cpu_seconds / ours.sampling_cpu_seconds).median(),
            "evaluations": ours.n_evaluations.mean(),
            "R's evaluations": _of(rows, "R warp3").n_evaluations.mean(),
            "SMC seconds": _of(rows, SMC).seconds.mean(),
            "peak MB": ours.peak_mb.max(),
        }
        return times(ours, "cached") | times(_of(rows, OURS_COLD), "cold") | footprint

    return _with_geometric_mean(_by_model(records, describe), ["ratio, cached", "ratio, cold", "CPU ratio"])


def _of(records: pd.DataFrame, estimator: str) -> pd.DataFrame:
    return records[records.estimator == estimator]


def _rmse(runs: pd.DataFrame) -> float:
    return np.sqrt((runs.error[np.isfinite(runs.error)] ** 2).mean())


def _geometric_mean(values: pd.Series) -> float:
    return np.exp(np.log(values).mean())


def _by_model(records: pd.DataFrame, describe: Callable[[pd.DataFrame], Row]) -> pd.DataFrame:
    rows = {model: describe(runs) for model, runs in records.groupby("model", sort=False)}
    return pd.DataFrame.from_dict(rows, orient="index")


def _with_geometric_mean(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return _with_row(table, "geometric mean", {column: _geometric_mean(table[column]) for column in columns})


def _with_row(table: pd.DataFrame, name: str, row: Row) -> pd.DataFrame:
    return pd.DataFrame.from_dict(table.to_dict("index") | {name: row}, orient="index")


def _cell(value: float | str, digits: int = 3) -> str:
    if isinstance(value, str):
        return value
    return "" if np.isnan(value) else np.format_float_positional(value, digits, fractional=False, trim="-")


def _markdown(table: pd.DataFrame) -> str:
    header = [["model", *table.columns], ["---", *["--:"] * table.shape[1]]]
    body = [list(map(_cell, row)) for row in table.itertuples()]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in header + body)
