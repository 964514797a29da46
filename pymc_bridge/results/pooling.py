"""Independent estimates of one marginal likelihood, set against their stated errors and pooled."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge.comparison.comparability import check_comparable
from pymc_bridge.core.diagnostics import Verdict, judge_repeats, worst
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.results.group import amended, message_records, messages_of, read, record
from pymc_bridge.results.sketch import merged, share_draws


def pool(repeats: Sequence[Any]) -> xr.Dataset:
    """Pool the results of several independent traces of one model.

    Parameters
    ----------
    repeats : sequence
        Traces with the ``log_marginal`` group, or such groups.

    Returns
    -------
    Dataset
        A result that `summary` and `compare` take. It adds ``repeat_estimate``, ``repeat_mcse``,
        ``spread`` (the estimates' standard deviation) and ``spread_ratio`` (that over the stated
        error). It is unreliable if a repeat is, or if the spread is beyond chance. Its other
        diagnostics are those of the least precise repeat.

    Examples
    --------
    >>> pb.summary(pb.pool([idata, another_idata]))
    """
    if not isinstance(repeats, Sequence) or len(repeats) < 2:
        raise BridgeError("pool needs a list of at least two results, from independent traces of one model.")
    results = [read(repeat) for repeat in repeats]
    _check_repeats(results)
    values, errors = (np.array([float(r[name]) for r in results]) for name in ("log_marginal_likelihood", "mcse"))
    n, spread, stated = len(results), values.std(ddof=1), np.sqrt(np.mean(errors**2))
    ratio = spread / stated if stated else np.inf if spread else 0.0
    verdicts = [Verdict(messages_of(result)[0]) for result in results if not result["reliable"]]
    verdict = worst([judge_repeats(ratio, n), *verdicts])
    reasons = [verdict.reason] if verdict.reason else []
    warn(reasons)
    base = results[errors.argmax()]
    # Weighting by the stated errors would favour the runs that missed a tail, which are too low.
    variables = {
        "log_marginal_likelihood": values.mean(),
        "mcse": max(spread, stated) / np.sqrt(n),
        "reliable": verdict.reliable,
        "n_evaluations": sum(int(result["n_evaluations"]) for result in results),
        "spread": spread,
        "spread_ratio": ratio,
        "repeat_estimate": ("repeat", values),
        "repeat_mcse": ("repeat", errors),
    }
    note = f"The mean of {n} independent repeats, whose spread of {spread:.2g} is {ratio:.2g} times their stated error."
    records = {**message_records(reasons or messages_of(base)), "notes": [note, *record(base, "notes")]}
    records["draws"] = merged([record(result, "draws") for result in results])
    return amended(base, variables, records)


def _check_repeats(results: Sequence[xr.Dataset]) -> None:
    check_comparable({f"repeat {i}": result for i, result in enumerate(results)})
    if len({(int(result["n_parameters"]), tuple(record(result, "draws"))) for result in results}) > 1:
        raise BridgeError("The results have different parameters. Pool repeats of one model, and compare the others.")
    for (i, a), (j, b) in combinations(enumerate(results), 2):
        is_same = a["log_marginal_likelihood"] == b["log_marginal_likelihood"] and a["mcse"] == b["mcse"] > 0
        if is_same or share_draws(record(a, "draws"), record(b, "draws")):
            raise BridgeError(f"Repeats {i} and {j} share draws. Sample each with a seed of its own.")
