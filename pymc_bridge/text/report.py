"""A methods paragraph and tables for a paper."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_bridge.comparison.table import as_table
from pymc_bridge.errors import BridgeError
from pymc_bridge.text.markup import FORMATS, Rows
from pymc_bridge.text.numbers import exponential, probability, with_error

REFERENCES = {
    "Abril-Pla et al. 2023": "Abril-Pla, O. et al. (2023). PyMC: a modern, and comprehensive probabilistic "
    "programming framework in Python. PeerJ Computer Science, 9, e1516.",
    "Fruehwirth-Schnatter 2004": "Fruehwirth-Schnatter, S. (2004). Estimating marginal likelihoods for mixture and "
    "Markov switching models using bridge sampling techniques. The Econometrics Journal, 7, 143-167.",
    "Kass and Raftery 1995": "Kass, R. E. and Raftery, A. E. (1995). Bayes factors. Journal of the American "
    "Statistical Association, 90, 773-795.",
    "Meng and Wong 1996": "Meng, X.-L. and Wong, W. H. (1996). Simulating ratios of normalizing constants via a "
    "simple identity: a theoretical exploration. Statistica Sinica, 6, 831-860.",
    "Meng and Schilling 2002": "Meng, X.-L. and Schilling, S. (2002). Warp bridge sampling. Journal of "
    "Computational and Graphical Statistics, 11, 552-586.",
    "Vehtari et al. 2017": "Vehtari, A., Gelman, A. and Gabry, J. (2017). Practical Bayesian model evaluation using "
    "leave-one-out cross-validation and WAIC. Statistics and Computing, 27, 1413-1432.",
}
PROPOSALS = {
    "auto": "an adaptively chosen proposal",
    "normal": "a normal proposal",
    "warp3": "a Warp-III proposal (Meng and Schilling 2002)",
}
MISSING = "n/a"


def report(
    comparison: Any,
    *,
    format: str = "markdown",
    inclusion: pd.DataFrame | None = None,
    sensitivity: xr.Dataset | None = None,
) -> str:
    """Write up a comparison: methods, table, corrections, warnings and references.

    Parameters
    ----------
    comparison : DataFrame or mapping
        A table from `compare`, or its first argument.
    format : {"markdown", "latex"}
        The LaTeX needs no packages.
    inclusion : DataFrame, optional
        From `inclusion`, to add as a table.
    sensitivity : Dataset, optional
        From `prior_sensitivity`, to add as a table.

    Returns
    -------
    str
    """
    if format not in FORMATS:
        raise BridgeError(f"format must be one of {list(FORMATS)}, not {format!r}.")
    markup, table = FORMATS[format], as_table(comparison)
    methods = " ".join(_methods(table))
    blocks = [markup.escape(methods), markup.table(_model_rows(table))]
    if inclusion is not None:
        over = "matched" if inclusion.attrs.get("matched") else "all"
        blocks += [f"Inclusion of each term, over {over} models:", markup.table(_inclusion_rows(inclusion))]
    if sensitivity is not None:
        blocks += [markup.escape(_sensitivity_caption(sensitivity)), markup.table(_sensitivity_rows(sensitivity))]
    cited = [reference for key, reference in REFERENCES.items() if key in methods]
    for title, items in (("Corrections and warnings:", list(_remarks(table))), ("References:", cited)):
        if items:
            blocks += [title, "\n".join(markup.item + markup.escape(item) for item in items)]
    return markup.kind("\n\n".join(blocks) + "\n")


def _distinct(values: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(values))


def _methods(table: pd.DataFrame) -> Iterator[str]:
    details = [found for name, found in table.attrs["details"].items() if name in table.index]
    versions = {name: _distinct(found["versions"][name] for found in details) for name in ("pymc-bridge", "pymc")}
    if sampled := [found for found in details if found["method"] != "exact"]:
        sizes = _distinct(f"{found['n_chains']} x {found['n_draws']:,}" for found in sampled)
        yield (
            "Log marginal likelihoods were estimated by bridge sampling (Meng and Wong 1996) from "
            f"{sizes} posterior draws (chains x length), "
            f"with {_distinct(PROPOSALS[found['method']] for found in sampled)}. "
            "Errors are Monte Carlo standard errors that allow for autocorrelation (Fruehwirth-Schnatter 2004)."
        )
    if own := {name: n for name in table.index if (n := table.attrs["details"].get(name, {}).get("n_own_draws"))}:
        counts = ", ".join(f"{n:,} draws for {name}" for name, n in own.items())
        yield f"For some models those draws only started further Markov chains, on which the estimate rests: {counts}."
    if len(sampled) < len(details):
        yield "The marginal likelihood of a model without free parameters is exact."
    yield f"We used pymc-bridge {versions['pymc-bridge']} and PyMC {versions['pymc']} (Abril-Pla et al. 2023)."
    reference = _distinct(map(str, table.index[table["evidence"] == "reference"])) or "left out of the table"
    yield f"Bayes factors (BF) are against the model {reference}, graded on the usual scale (Kass and Raftery 1995)."
    prior = table.attrs["prior"]
    stated = ", ".join(f"{value:.3g} for {name}" for name, value in prior.items())
    yield f"Prior model probabilities were {'equal' if len(set(prior.values())) == 1 else stated}."
    if "elpd_loo" in table:
        yield "ELPD is the leave-one-out predictive score, with its standard error (Vehtari et al. 2017)."
    if not all(found["reliable"] for found in details):
        yield "The diagnostics do not support the errors of the estimates that are marked unreliable."


def _bayes_factor_cells(row: Any) -> list[str]:
    if np.isnan(row["log_bf"]):
        return [MISSING] * 3
    log_bf = with_error(row["log_bf"], row["log_bf_mcse"]) if row["log_bf"] or row["log_bf_mcse"] else "0"
    return [log_bf, exponential(row["log_bf"], row["log_bf_mcse"]), row["evidence"]]


def _estimate_cell(value: float, error: float, reliable: bool = True) -> str:
    return MISSING if np.isnan(value) else with_error(value, error) + ("" if reliable else " (unreliable)")


def _model_rows(table: pd.DataFrame) -> Rows:
    rows = [
        [
            "Model",
            "Log marginal likelihood",
            "Log BF",
            "BF",
            "Evidence",
            "Probability",
            *["ELPD"] * ("elpd_loo" in table),
        ]
    ]
    for name, row in table.to_dict("index").items():
        reliable = table.attrs["details"].get(name, {}).get("reliable", False)
        weight = MISSING if np.isnan(row["weight"]) else probability(row["weight"], row["weight_mcse"])
        rows.append(
            [str(name), _estimate_cell(row["log_marginal"], row["mcse"], reliable), *_bayes_factor_cells(row), weight]
        )
        if "elpd_loo" in table:
            rows[-1].append(_estimate_cell(row["elpd_loo"], row["elpd_loo_se"], row["loo_reliable"]))
    return rows


def _inclusion_rows(table: pd.DataFrame) -> Rows:
    rows = [["Term", "Prior probability", "Posterior probability", "Log BF", "BF", "Evidence"]]
    for term, row in table.iterrows():
        before, after = f"{row['prior_probability']:.3g}", probability(row["probability"], row["probability_mcse"])
        rows.append([str(term), *([before, after] if row["n_models"] else [MISSING] * 2), *_bayes_factor_cells(row)])
    return rows


def _sensitivity_caption(sensitivity: xr.Dataset) -> str:
    names, crossings = sensitivity.attrs["var_names"], np.atleast_1d(sensitivity.attrs.get("crossings", []))
    caption = (
        f"Sensitivity to the prior width of {names}, in multiples of the fitted one" if names else "Prior sensitivity"
    )
    if "null" in sensitivity.attrs:
        caption += f"; Bayes factors are for {sensitivity.attrs['alternative']} against {sensitivity.attrs['null']}"
    return caption + "".join(f"; the Bayes factor passes 1 near {scale:.2g}" for scale in crossings) + ":"


def _sensitivity_rows(sensitivity: xr.Dataset) -> Rows:
    rows = [["Prior", "Log marginal likelihood", *["Log BF", "BF", "Evidence"] * ("log_bf" in sensitivity)]]
    for label, row in sensitivity.to_dataframe().iterrows():
        estimate = _estimate_cell(row["log_marginal_likelihood"], row["mcse"], row["reliable"])
        name = f"{label:.3g}" if isinstance(label, float) else str(label)
        rows.append([name, estimate, *(_bayes_factor_cells(row) if "log_bf" in row else [])])
    return rows


def _remarks(table: pd.DataFrame) -> Iterator[str]:
    yield from table.attrs["messages"]
    models: dict[str, list[str]] = {}
    for name, found in table.attrs["details"].items():
        for remark in _remarks_of(found) if name in table.index else ():
            models.setdefault(remark, []).append(str(name))
    for remark, names in models.items():
        yield f"{'All models' if len(names) == len(table) else 'Model ' + '; '.join(names)}: {remark}"


def _remarks_of(found: Mapping[str, Any]) -> Iterator[str]:
    for correction in found["corrections"]:
        value = with_error(correction["value"], correction["mcse"])
        yield f"Includes a correction of {value} for the {correction['reason']}."
    if found["improper"]:
        yield f"The shared prior of {', '.join(found['improper'])} is improper, so only Bayes factors have a meaning."
    yield from (*found["messages"], *found["notes"])
