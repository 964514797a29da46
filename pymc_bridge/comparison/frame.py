"""The DataFrame in which Bayes factors are returned."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_bridge import formatting

PROBABILITIES = {"weight", "probability", "prior_probability"}


class Table(pd.DataFrame):
    """It holds every digit, and shows a few."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def _shown(self) -> pd.DataFrame:
        shown = pd.DataFrame(self)
        if not shown.columns.is_unique:
            return shown
        for name in shown.select_dtypes("floating"):
            if name == "bf":
                with np.errstate(divide="ignore"):
                    logs = self["log_bf"] if "log_bf" in self else np.log(self["bf"].to_numpy())
                shown[name] = [formatting.exponential(float(value)) for value in logs]
            elif name in PROBABILITIES or str(name).endswith("mcse"):
                shown[name] = self[name].map(formatting.probability if name in PROBABILITIES else formatting.small)
            elif str(name).startswith(("log_", "elpd_")):
                shown[name] = self[name].map(formatting.fixed)
        return shown

    def to_string(self, *arguments: Any, **options: Any) -> Any:
        """`repr` calls this. A format of the user's own gets the numbers."""
        has_format = options.get("float_format") or options.get("formatters")
        return (pd.DataFrame(self) if has_format else self._shown()).to_string(*arguments, **options)

    def _repr_html_(self) -> Any:
        return self._shown()._repr_html_()
