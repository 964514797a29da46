"""The leave-one-out predictive score, through ArviZ."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr

from ._compat import Trace, get_group, loo_elpd, new_trace
from .core.density import Array
from .core.weighting import MAX_PARETO_K
from .errors import BridgeError
from .model.density import GRAPH_LOCK
from .model.rescale import private_copy
from .model.trace import SAMPLE_DIMS, in_model_order
from .problem import Problem

COLUMNS = ("elpd_loo", "elpd_loo_se", "loo_reliable")

Score = tuple[float, float, bool]


def score_problem(problem: Problem, rows: Array | slice = slice(None)) -> Score:
    """The score of a model, from all its draws or from those at `rows`."""
    if problem.audit.likelihood_potentials:
        raise BridgeError("LOO needs each observation's likelihood, which a Potential hides. Pass loo=False.")
    model, jacobian = problem.snapshot.model, problem.log_jacobian
    if problem.posterior is None:  # with nothing to learn, leaving one out changes nothing
        terms = np.concatenate([t.ravel() for t in problem.snapshot.evaluate(model.logp(sum=False))])
        return float(terms.sum() + jacobian), float(np.sqrt(terms.size) * terms.std()), True
    posterior = xr.Dataset({rv.name: in_model_order(problem.posterior[rv.name], model) for rv in model.free_RVs})
    with GRAPH_LOCK:
        pointwise = pm.compute_log_likelihood(
            new_trace({"posterior": posterior}),
            model=private_copy(problem.snapshot),
            extend_inferencedata=False,
            progressbar=False,
        )
    return _score(pointwise, jacobian, rows)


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
    terms = np.hstack([v.transpose(*SAMPLE_DIMS, ...).to_numpy().reshape(n, -1) for v in pointwise.values()])[rows]
    terms = terms.reshape(pointwise.sizes["chain"], pointwise.sizes["draw"], -1)
    groups = {
        "log_likelihood": xr.Dataset({"y": ((*SAMPLE_DIMS, "observation"), terms)}),
        "posterior": xr.Dataset({"total": (SAMPLE_DIMS, terms.sum(2))}),  # for the relative efficiency
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ArviZ's warning about Pareto k is returned as a flag
        elpd, error, pareto_k = loo_elpd(new_trace(groups))
    return elpd + log_jacobian, error, not (pareto_k > MAX_PARETO_K).any()
