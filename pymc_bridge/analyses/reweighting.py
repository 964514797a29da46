"""One estimate under another prior: from reweighted draws if they suffice, and otherwise from new ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from pymc_bridge.analyses.fit import Fit
from pymc_bridge.analyses.other_priors import OtherPrior
from pymc_bridge.analyses.parsing import parse
from pymc_bridge.comparison import loo
from pymc_bridge.compute import estimate
from pymc_bridge.core.density import Array
from pymc_bridge.core.diagnostics import WeightDiagnostics
from pymc_bridge.core.numerics.statistics import resample
from pymc_bridge.core.settings import Settings
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.bambi import BambiDetails
from pymc_bridge.model.inference import sample_posterior
from pymc_bridge.model.trace import read_posterior
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.problem import assemble
from pymc_bridge.pipeline.runtime import running
from pymc_bridge.pipeline.target import Constraint, Target, target_with

# The share of the draws that must stay effective after reweighting.
MIN_EFFECTIVE_SHARE = 0.1


@dataclass(frozen=True)
class FittedDraws:
    """The fit at hand, in a form that can be sent to another process."""

    posterior: xr.Dataset | None
    x: Array
    log_density: Array
    labels: list[tuple[str, int]]
    bambi: BambiDetails

    @classmethod
    def of(cls, target: Target) -> "FittedDraws":
        problem = target.problem
        assert problem.whole_posterior is not None
        # Stored transformed draws would mean other values under another support.
        posterior = problem.whole_posterior[[rv.name for rv in problem.snapshot.model.free_RVs]]
        bambi = replace(problem.bambi, has_default_priors=False)  # the warning would ask for this very analysis
        return cls(posterior, problem.sample.x, target.draws.log_density, target.layout.labels, bambi)


@dataclass(frozen=True)
class Point:
    result: xr.Dataset
    refitted: bool
    score: loo.Score | tuple[()]
    null: "Point | None" = None


def estimate_under(
    prior: OtherPrior,
    fitted: FittedDraws,
    declarations: Declarations,
    settings: Settings,
    with_loo: bool,
    rng: np.random.Generator,
) -> Point:
    with running() as runtime, suppress(BridgeError):  # such as draws outside the new support
        problem = assemble(None, fitted.posterior, prior.snapshot, declarations, fitted.bambi)
        target = target_with(problem, runtime, prior.compiled)
        if (rows := _reweighted(target, fitted, rng)) is not None:
            result = estimate(target, settings, rng, draws=target.draws[rows])
            if result["reliable"] and result["mcse"] <= settings.target_mcse:
                return Point(result, False, loo.score_problem(problem, rows) if with_loo else ())
    with running() as runtime:
        trace = sample_posterior(prior.snapshot, rng)
        problem = assemble(trace, read_posterior(trace), prior.snapshot, declarations, fitted.bambi)
        result = estimate(target_with(problem, runtime, prior.compiled), settings, rng)
        return Point(result, True, loo.score_problem(problem) if with_loo else ())


def hypotheses_under(
    prior: OtherPrior,
    texts: Sequence[str | None],
    fitted: FittedDraws,
    declarations: Declarations,
    settings: Settings,
    rng: np.random.Generator,
) -> Point:
    """`texts` are the alternative, or None for the whole model, and any null. The fit only starts new chains."""
    with running() as runtime:
        problem = assemble(None, fitted.posterior, prior.snapshot, declarations, fitted.bambi)
        alternative, null = (Constraint() if text is None else parse(text, problem).constraint for text in texts)
        target = target_with(problem, runtime, prior.compiled, [*alternative.pins, *null.pins])
        fit = Fit.of(None, target, target.draws, settings, rng)
        against = None if texts[1] is None else Point(fit.result(null, rng), False, ())
        return Point(fit.result(alternative, rng), False, (), against)


def _reweighted(target: Target, fitted: FittedDraws, rng: np.random.Generator) -> Array | None:
    """Rows of the draws that are a sample under the new prior, in their order; None if none are."""
    place = {label: column for column, label in enumerate(fitted.labels)}
    columns = [place.get(label, -1) for label in target.layout.labels]
    # Where the support changed so did the transform, and the draws do not cover the new support.
    if sorted(columns) != list(range(len(place))) or not np.allclose(target.sample.x, fitted.x[..., columns]):
        return None
    log_weights = target.draws.log_density - fitted.log_density
    weights = WeightDiagnostics.of(log_weights)
    return (
        resample(log_weights, rng)
        if weights.light_tailed and weights.ess > MIN_EFFECTIVE_SHARE * len(log_weights)
        else None
    )
