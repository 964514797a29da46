"""Reads a table of models as users have it: renamed, sorted, sliced, or back from a CSV file."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pymc_bridge.errors import BridgeError

NEEDED = ("log_marginal", "mcse", "log_bf", "log_bf_mcse")


@dataclass(frozen=True)
class Row:
    name: Hashable
    cells: Mapping[str, Any]
    details: Mapping[str, Any] | None  # of its result; None if it failed, or the table lost its `attrs`

    @property
    def reliable(self) -> bool:
        warning = str(self.cells.get("warning", ""))
        return bool(self.details["reliable"]) if self.details else not warning.startswith(("unreliable", "failed"))

    @property
    def failed(self) -> bool:
        return bool(np.isnan(self.cells["log_marginal"]))


def named_rows(table: Any, needed: Sequence[str], source: str) -> dict[Hashable, dict[str, Any]]:
    """A CSV file that was read without `index_col` has the names in its first column."""
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise BridgeError(f"Pass the table that {source} returned, or some of its rows.")
    if missing := [column for column in needed if column not in table]:
        raise BridgeError(f"The table lacks the columns {missing}. Pass one from {source} with all its columns.")
    plain, first = pd.DataFrame(table), table.columns[0]
    plain = plain.set_index(first) if first in ("Unnamed: 0", "index", "term", "hypothesis") else plain
    if not plain.index.is_unique:
        raise BridgeError("Some rows of the table have one name. Give each its own.")
    return plain.to_dict("index")


def read_rows(table: Any, source: str = "compare") -> list[Row]:
    """A row's details are found by its numbers, which renaming does not change."""
    rows, by_value = [], {}  # type: ignore[var-annotated]
    cells = named_rows(table, NEEDED, source)
    for details in table.attrs.get("details", {}).values():
        by_value.setdefault(details["log_marginal_likelihood"], []).append(details)
    for name, own in cells.items():
        alike = by_value.get(own["log_marginal"], [None])
        rows.append(Row(name, own, next((d for d in alike if d and d.get("rank") == own.get("rank")), alike[0])))
    return rows


def is_graded(cells: Mapping[str, Any]) -> bool:
    """An empty grade comes back from a CSV file as NaN."""
    return isinstance(cells.get("evidence"), str) and bool(cells["evidence"])


def column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([row.cells[name] for row in rows], float)


def reference_of(rows: Sequence[Row], table: pd.DataFrame) -> tuple[str, bool]:
    """Its name, and whether its result is reliable."""
    for row in rows:
        if (
            row.cells["log_bf"] == row.cells["log_bf_mcse"] == 0
            and row.cells.get("evidence", "reference") == "reference"
        ):
            return str(row.name), row.reliable
    graded = any(is_graded(row.cells) for row in rows)
    return str(table.attrs.get("reference", "a model that is not in the table")), graded


def log_priors(rows: Sequence[Row]) -> np.ndarray:
    """The prior model probabilities among the rows. Without details they follow from the weights."""
    with np.errstate(divide="ignore"):
        if all(row.details for row in rows):
            found = np.log([row.details["prior_probability"] for row in rows if row.details])
        elif all(row.cells.get("weight", 0) > 1e-300 for row in rows):
            found = np.log(column(rows, "weight")) - column(rows, "log_marginal")
        else:
            raise BridgeError(
                "The table has lost its prior model probabilities, as in a CSV file, and its weights are too small to "
                "give them back. Call compare on the stored results."
            )
    return found - special.logsumexp(found)
