"""The marginal likelihood of a model whose prior is restricted, from the fit of the whole."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import xarray as xr

from pymc_bridge._compat import Trace
from pymc_bridge.analyses.fit import Fit, prepare_fit
from pymc_bridge.errors import warn
from pymc_bridge.model.restriction import read_restriction
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.runtime import Seed, generator, running
from pymc_bridge.pipeline.target import Constraint, posterior_target
from pymc_bridge.pipeline.trace_checks import check_draws
from pymc_bridge.results.group import messages_of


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

    Examples
    --------
    >>> pb.restrict(idata, model, lambda p: p["effect"] > 0)
    """
    settings, rng = settings_for(target_mcse=target_mcse), generator(random_seed)
    with running(progressbar) as runtime:
        problem = prepare_fit(idata, model, Declarations(potentials, improper, transformed))
        sample = problem.sample
        restriction = read_restriction(holds, problem.snapshot, sample.layout, sample.rows, problem.bambi)
        whole = posterior_target(problem, runtime)
        result = Fit.of(idata, whole, check_draws(whole), settings, rng).result(Constraint((), restriction), rng)
    warn(messages_of(result))
    return result
