"""One estimate under another prior: from reweighted draws if they will do, and else from new ones."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pymc as pm
import xarray as xr

from . import predictive
from .compute import estimate
from .core.density import Array
from .core.settings import Settings
from .core.statistics import resample
from .core.weighting import Weights
from .errors import BridgeError
from .model.density import GRAPH_LOCK, CompiledDensity
from .model.rescale import private_copy
from .model.snapshot import Snapshot
from .model.trace import read_posterior
from .problem import Declarations, Problem, assemble
from .runtime import working

# The share of the draws that must stay effective after reweighting.
MIN_EFFECTIVE_SHARE = 0.1


@dataclass(frozen=True)
class Fit:
    """The fit at hand, in a form that can be sent to another process."""

    posterior: xr.Dataset | None
    x: Array
    log_density: Array
    labels: list[tuple[str, int]]


@dataclass(frozen=True)
class OtherPrior:
    snapshot: Snapshot
    compiled: CompiledDensity | None = None


@dataclass(frozen=True)
class Point:
    result: xr.Dataset
    refitted: bool
    score: predictive.Score | tuple[()]


def estimate_under(
    prior: OtherPrior, fit: Fit, declarations: Declarations, settings: Settings, loo: bool, rng: np.random.Generator
) -> Point:
    with working() as tally:
        with suppress(BridgeError):  # such as draws outside the new support
            problem = assemble(None, fit.posterior, prior.snapshot, declarations, compiled=prior.compiled, tally=tally)
            if (rows := _reweighted(problem, fit, rng)) is not None:
                result = estimate(problem, settings, rng, draws=problem.draws[rows])
                if result["reliable"] and result["mcse"] <= settings.target_mcse:
                    return Point(result, False, predictive.score_problem(problem, rows) if loo else ())
        trace = _sample(prior.snapshot, rng)
        problem = assemble(trace, read_posterior(trace), prior.snapshot, declarations, compiled=prior.compiled)
        return Point(estimate(problem, settings, rng), True, predictive.score_problem(problem) if loo else ())


def _reweighted(problem: Problem, fit: Fit, rng: np.random.Generator) -> Array | None:
    """Rows of the draws that are a sample under the new prior, in their order; None if none are."""
    place = {label: column for column, label in enumerate(fit.labels)}
    columns = [place.get(label, -1) for label in problem.sample.layout.labels]
    # Where the support changed so did the transform, and the draws say nothing of the new ground.
    if sorted(columns) != list(range(len(place))) or not np.allclose(problem.sample.x, fit.x[..., columns]):
        return None
    log_weights = problem.draws.log_density - fit.log_density
    weights = Weights.of(log_weights)
    return (
        resample(log_weights, rng) if weights.light and weights.ess > MIN_EFFECTIVE_SHARE * len(log_weights) else None
    )


def _sample(snapshot: Snapshot, rng: np.random.Generator) -> object:
    """On one core, since the workers of a pool cannot start processes."""
    with GRAPH_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the estimate has checks of its own
        model = private_copy(snapshot)
        return pm.sample(
            model=model,
            chains=4,
            cores=1,
            var_names=[rv.name for rv in model.free_RVs],
            random_seed=int(rng.integers(2**31)),
            compute_convergence_checks=False,
            progressbar=False,
            quiet=True,
            compile_kwargs={"mode": "NUMBA"},
        )
