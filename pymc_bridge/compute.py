"""The main job: model and trace -> density and draws -> estimate -> group."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge._compat import Trace, new_trace, set_group
from pymc_bridge.core.budget import too_few_evaluations
from pymc_bridge.core.counter import OutOfEvaluationsError
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.integrate import Integral
from pymc_bridge.core.proposals.candidates import check_dense_size
from pymc_bridge.core.settings import Settings
from pymc_bridge.errors import warn
from pymc_bridge.pipeline.corrections import Survey, corrections
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.discrete import about_omitted, reaching_further, state_probabilities
from pymc_bridge.pipeline.exact import Exact, exact_value
from pymc_bridge.pipeline.integration import integrate_target
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.problem import prepare
from pymc_bridge.pipeline.runtime import Seed, generator, running
from pymc_bridge.pipeline.target import Target, posterior_target
from pymc_bridge.pipeline.trace_checks import check_draws
from pymc_bridge.results.build import build_result
from pymc_bridge.results.group import GROUP, messages_of


def compute_log_marginal(
    idata: Trace,
    model: Any = None,
    *,
    method: str = "auto",
    target_mcse: float = 0.01,
    max_evaluations: int | None = None,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    transformed: Mapping[str, str] | None = None,
    extend_inferencedata: bool = True,
    random_seed: Seed = None,
    progressbar: bool = True,
    compile_kwargs: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
) -> Any:
    """Estimate a model's log marginal likelihood from its posterior draws, by bridge sampling.

    Parameters
    ----------
    idata : InferenceData or DataTree or None
        What ``pm.sample`` returned. None for a model without free parameters.
    model : pymc.Model or bambi.Model, optional
        The model that was sampled. By default, that of the ``with`` block.
    method : {"auto", "normal", "warp3"}
        "auto" chooses a proposal, and takes draws of its own where it needs them.
        The others are the textbook estimators.
    target_mcse : float
        The Monte Carlo error, in nats, that the run is sized to stay under.
    max_evaluations : int, optional
        The most evaluations of the posterior density, checks included; 2,097,152 by default, of
        which most models need under a tenth.
    potentials : mapping of str to {"likelihood", "prior"}, optional
        What each ``pm.Potential`` is. Prior ones are normalised.
    improper : iterable of str
        Variables whose improper prior every model to be compared shares.
    transformed : mapping of str to {"log", "log1p", "log10", "sqrt", "logit"}, optional
        Observed variables that hold a transform of the data. The result is then that of the
        data themselves, and compares with models of them.
    extend_inferencedata : bool
        Whether to store the result in ``idata`` as the group ``log_marginal``.
    random_seed : int or Generator, optional
    progressbar : bool
        Whether to show a bar in runs of more than a second.
    compile_kwargs : mapping, optional
        Passed to PyTensor. The default mode is "NUMBA".
    executor : concurrent.futures.Executor, optional
        Where to evaluate batches of the density.

    Returns
    -------
    InferenceData or DataTree or Dataset
        ``idata`` (a new one for None), or with ``extend_inferencedata=False`` the result alone.

    Raises
    ------
    BridgeError
        If the quantity is undefined, or the trace and the model do not describe it.

    Examples
    --------
    >>> pm.compute_log_marginal(idata, model, random_seed=1).log_marginal
    """
    settings, rng = settings_for(method, target_mcse, max_evaluations), generator(random_seed)
    declarations = Declarations(potentials, improper, transformed, compile_kwargs)
    with running(progressbar, executor) as runtime:
        target = posterior_target(prepare(idata, model, declarations), runtime)
        result = estimate(target, settings, rng, idata)
    warn(messages_of(result))
    if not extend_inferencedata:
        return result
    idata = new_trace({}) if idata is None else idata
    set_group(idata, GROUP, result)
    return idata


def estimate(
    target: Target,
    settings: Settings,
    rng: np.random.Generator,
    trace: Trace = None,
    draws: Draws | None = None,
    survey: Survey | None = None,
) -> xr.Dataset:
    """The result for a posterior. Any `draws` replace those of the trace, and have been checked by the caller."""
    if settings.method != "auto":
        check_dense_size(target.problem.n_parameters)
    try:
        with target.runtime.counter.allowing(settings.max_evaluations):
            found, integral = corrections(target, settings, rng, survey), _integral(target, settings, rng, draws)
            while further := reaching_further(target, integral.means):
                target, integral = further, _integral(further, settings, rng, draws)
            result = build_result(target, integral, [*found, *about_omitted(target, integral.means)], settings, trace)
    except OutOfEvaluationsError:
        raise too_few_evaluations(settings) from None
    return result.merge(state_probabilities(target, integral.means))


def _integral(target: Target, settings: Settings, rng: np.random.Generator, draws: Draws | None) -> Integral | Exact:
    if not target.problem.n_parameters:
        return exact_value(target)
    if draws is not None and not draws.size:  # a submodel that fixes every parameter
        return Exact(float(draws.log_density[0]), None)
    integral = integrate_target(target, draws or partial(check_draws, target), settings, rng)
    if not target.was_sampled:
        integral = replace(integral, run=replace(integral.run, are_own_draws=True))
    integral.verdict.raise_if_refused()
    # What the core found of other draws says nothing of the trace.
    return integral if draws is None else replace(integral, foreign_draws=False)
