"""The marginal likelihood of a model whose prior is cut to a region, from the fit of the whole."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from . import results
from ._compat import Trace
from .belonging import check_draws
from .compute import estimate, settings_for
from .core import hmc
from .core.draws import Draws
from .core.integrate import MIN_REGION_DRAWS
from .errors import BridgeError, warn
from .model.region import read_restriction
from .problem import Declarations, Problem, prepare
from .runtime import Seed, generator, working

N_STARTS = 2000


def restrict(
    idata: Trace,
    model: Any,
    holds: Callable[[Mapping[str, Any]], Any],
    *,
    target_mcse: float = 0.01,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    transformed: Mapping[str, str] | None = None,
    random_seed: Seed = None,
) -> xr.Dataset:
    """The result for a one-sided or order-restricted version of a fitted model.

    Parameters
    ----------
    idata, model
        The fit of the unrestricted model. Neither is changed.
    holds : callable
        Says where the restriction holds, such as ``lambda p: p["effect"] > 0`` or
        ``lambda p: (p["mu"][0] < p["mu"][1]) & (p["mu"][1] < p["mu"][2])``. ``p`` gives free
        variables and deterministics as arrays with the points along the last axis.
    target_mcse, potentials, improper, transformed, random_seed
        As in `compute_log_marginal`.

    Returns
    -------
    Dataset
        A result to pass to `compare`, beside that of the whole model or of a null.
    """
    settings, rng = settings_for(target_mcse=target_mcse), generator(random_seed)
    with working() as tally:
        whole = prepare(idata, model, Declarations(potentials, improper, transformed), tally=tally).compiled_once()
        problem = replace(whole, restriction=read_restriction(holds, whole.snapshot, whole.sample))
        check_draws(whole)
        result = estimate(problem, settings, rng, draws=_draws_inside(whole, problem, rng))
    if messages := results.record(result, "messages"):
        warn(" ".join(messages))
    return result


def _draws_inside(whole: Problem, problem: Problem, rng: np.random.Generator) -> Draws:
    """The user's own, or new ones where the data speak against the restriction and leave too few."""
    inside = whole.draws[np.isfinite(problem.density.value(whole.draws.x))]
    if len(inside) >= MIN_REGION_DRAWS:
        return inside
    starts = inside.x if len(inside) else whole.scatter(N_STARTS, rng)
    heights = problem.density.value(starts)
    if not np.isfinite(heights).any():
        raise BridgeError(
            "The restriction holds at no draw of the posterior or the prior. An equality is a model of its own; "
            "for a rare region, write the restriction into the model and sample that."
        )
    best = np.argsort(-heights)[: min(np.isfinite(heights).sum(), hmc.N_CHAINS)]
    return hmc.sample(problem.density, starts[best], whole.draws.widths, rng, 128)
