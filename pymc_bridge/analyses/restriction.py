"""The marginal likelihood of a model whose prior is restricted, from the fit of the whole."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge._compat import Trace
from pymc_bridge.compute import estimate
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics import hmc
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.model.restriction import read_restriction
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.integration import draw_starts
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.problem import prepare
from pymc_bridge.pipeline.runtime import Seed, generator, running
from pymc_bridge.pipeline.target import Target, posterior_target
from pymc_bridge.pipeline.trace_checks import check_draws
from pymc_bridge.results.group import messages_of

N_STARTS, MIN_DRAWS_INSIDE = 2000, 200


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
    progressbar: bool = True,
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
    target_mcse, potentials, improper, transformed, random_seed, progressbar
        As in `compute_log_marginal`.

    Returns
    -------
    Dataset
        A result to pass to `compare`, beside that of the whole model or of a null.
    """
    settings, rng = settings_for(target_mcse=target_mcse), generator(random_seed)
    with running(progressbar) as runtime:
        problem = prepare(idata, model, Declarations(potentials, improper, transformed))
        restriction = read_restriction(holds, problem.snapshot, problem.sample)
        whole = posterior_target(problem, runtime)
        check_draws(whole)
        restricted = replace(whole, restriction=restriction)
        result = estimate(restricted, settings, rng, idata, draws=_draws_inside(whole, restricted, rng))
    warn(messages_of(result))
    return result


def _draws_inside(whole: Target, restricted: Target, rng: np.random.Generator) -> Draws:
    """The user's own, or new ones where too few of those satisfy the restriction."""
    inside = whole.draws[np.isfinite(restricted.density.value(whole.draws.x))]
    if len(inside) >= MIN_DRAWS_INSIDE:
        return inside
    starts = inside.x if len(inside) else draw_starts(whole, N_STARTS, rng)
    heights = restricted.density.value(starts)
    if not np.isfinite(heights).any():
        raise BridgeError(
            "The restriction holds at no draw of the posterior or the prior. An equality is a model of its own; "
            "for a rare event, write the restriction into the model and sample that."
        )
    best = np.argsort(-heights)[: min(np.isfinite(heights).sum(), hmc.N_CHAINS)]
    return hmc.sample(restricted.density, starts[best], whole.draws.widths, rng, 128)
