"""The leave-one-out predictive score, through ArviZ."""

import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr

from pymc_bridge._compat import Trace, get_group, new_trace, pointwise_loo
from pymc_bridge.core.density import Array
from pymc_bridge.core.diagnostics import MAX_PARETO_K
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.inference import pointwise_log_likelihood
from pymc_bridge.model.layout import quoted
from pymc_bridge.model.trace import SAMPLE_DIMS
from pymc_bridge.pipeline.problem import Problem

COLUMNS = ("elpd_loo", "elpd_loo_se", "loo_reliable")

N_ERRORS = 2


class Score(NamedTuple):
    elpd: float
    error: float
    reliable: bool
    pointwise: Array


def clearly_better(a: Score, b: Score) -> bool:
    """By more than twice the standard error of the difference."""
    paired = a.pointwise.shape == b.pointwise.shape
    error = np.sqrt(a.pointwise.size) * np.std(a.pointwise - b.pointwise) if paired else np.hypot(a.error, b.error)
    return bool(a.elpd - b.elpd > N_ERRORS * error + 1e-6)


def check_pointwise(problem: Problem) -> None:
    if potentials := problem.audit.likelihood_potentials:
        raise BridgeError(
            f"LOO needs each observation's likelihood, which the Potential {quoted(potentials)} hides. Pass loo=False."
        )


def score_problem(problem: Problem, rows: Array | slice = slice(None)) -> Score:
    """The score of a model, from all its draws or from those at `rows`."""
    check_pointwise(problem)
    if problem.posterior is None:  # without parameters, leaving one out changes nothing
        return _total(problem.snapshot.elements(problem.snapshot.log_factors.values()), problem.log_jacobian, True)
    return _score(pointwise_log_likelihood(problem.snapshot, problem.posterior), problem.log_jacobian, rows)


def score_trace(trace: Trace, log_jacobian: float) -> Score:
    pointwise = get_group(trace, "log_likelihood")
    if pointwise is None:
        raise BridgeError(
            "LOO needs the pointwise log likelihood. Pass an (idata, model) pair, or call pm.compute_log_likelihood."
        )
    return _score(pointwise, log_jacobian, slice(None))


def _score(pointwise: xr.Dataset, log_jacobian: float, rows: Array | slice) -> Score:
    """All observed variables count together, as they do in the marginal likelihood."""
    n = pointwise.sizes["chain"] * pointwise.sizes["draw"]
    values = np.hstack([v.transpose(*SAMPLE_DIMS, ...).to_numpy().reshape(n, -1) for v in pointwise.values()])[rows]
    # Leaving out an observation that no parameter touches changes nothing, and ArviZ cannot smooth equal weights.
    varies = np.ptp(values, axis=0) > 0
    scores, values = values[0].copy(), values[:, varies].reshape(pointwise.sizes["chain"], pointwise.sizes["draw"], -1)
    groups = {
        "log_likelihood": xr.Dataset({"y": ((*SAMPLE_DIMS, "observation"), values)}),
        "posterior": xr.Dataset({"total": (SAMPLE_DIMS, values.sum(2))}),  # for the relative efficiency
    }
    pareto_k = np.zeros(0)
    if varies.any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # ArviZ's warning about Pareto k is returned as a flag
            scores[varies], pareto_k = pointwise_loo(new_trace(groups))
    return _total(scores, log_jacobian, not (pareto_k > MAX_PARETO_K).any())


def _total(scores: Array, log_jacobian: float, reliable: bool) -> Score:
    return Score(float(scores.sum() + log_jacobian), float(np.sqrt(scores.size) * scores.std()), reliable, scores)
