"""One result in plain words."""

import html
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr

from pymc_bridge.formatting import with_error
from pymc_bridge.results.group import describe, read
from pymc_bridge.text.markup import Text

WIDTH, LABEL_WIDTH = 100, 25
N_STATES = 3


class Summary(Text):
    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def summary(result: Any) -> str:
    """The estimate, its error and the verdict, in plain words.

    Parameters
    ----------
    result
        A trace with the ``log_marginal`` group, or that group.

    Returns
    -------
    str
        It shows as it is at a prompt and in a notebook. In a script, print it.

    Examples
    --------
    >>> print(pb.summary(idata))
    """
    result = read(result)
    lines = (
        textwrap.fill(text, WIDTH, initial_indent=label.ljust(LABEL_WIDTH), subsequent_indent=" " * LABEL_WIDTH)
        for label, text in _entries(describe(result), result)
    )
    return Summary("\n".join(lines))


def _entries(found: Mapping[str, Any], result: xr.Dataset) -> Iterator[tuple[str, str]]:
    exact = found["method"] == "exact"
    value = with_error(found["log_marginal_likelihood"], found["mcse"])
    yield "Log marginal likelihood", value + (" (exact)" if exact else " (Monte Carlo standard error)")
    yield "Verdict", "reliable" if found["reliable"] else "NOT RELIABLE: the diagnostics do not support this error"
    yield from (("Warning", message) for message in found["messages"])
    for correction in found["corrections"]:
        yield (
            "Correction, included",
            f"{with_error(correction['value'], correction['mcse'])} for the {correction['reason']}",
        )
    if found["improper"]:
        yield "Improper priors", f"{', '.join(found['improper'])}: compare only with models that share them"
    yield from (("Note", note) for note in found["notes"])
    if "state_probability" in result:
        states = result[["state_probability"]].to_dataframe().sort_values("state_probability", ascending=False)
        for name, own in states.groupby("state_variable", sort=False):
            likeliest = own[["state_value", "state_probability"]][:N_STATES].itertuples(index=False)
            yield "Posterior probability", ", ".join(f"{name} = {value}: {p:.3g}" for value, p in likeliest)
    if exact:
        return
    given = f"your {found['n_chains']} x {found['n_draws']:,}"
    own = found.get("n_own_draws", 0)
    used = f"{own:,} from chains of our own, which {given} only started" if own else given
    yield "Draws", f"{used}, in {found['n_parameters']:,} dimensions"
    if found.get("n_nan", 0):
        yield "NaN densities", f"{found['n_nan']:,}, counted as zero"
    yield "Proposal", f"{found['proposal']}, with {found['n_evaluations']:,} density evaluations"
    yield (
        "Diagnostics",
        (
            f"overlap {found['overlap']:.0%}, effective proposal points {found['weight_ess']:,.0f}, "
            f"R-hat of your chains {found['r_hat']:.2f}, modes found {found['n_modes']}"
        ),
    )
