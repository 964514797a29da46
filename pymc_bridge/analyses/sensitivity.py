"""The marginal likelihood under other priors, from the fit at hand where that is reliable."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge._compat import Trace
from pymc_bridge.analyses.curve import against, curve_of
from pymc_bridge.analyses.fit import prepare_fit
from pymc_bridge.analyses.other_priors import checked_scales, priors_of_models, rescaled_priors
from pymc_bridge.analyses.parsing import parse
from pymc_bridge.analyses.reweighting import FittedDraws, Point, estimate_under, hypotheses_under
from pymc_bridge.arguments import listed
from pymc_bridge.comparison.comparability import check_comparable
from pymc_bridge.comparison.sources import entries_for
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.model.rescale import prior_width
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.executors import run_with_progress
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.progress import showing_progress
from pymc_bridge.pipeline.runtime import Seed, generator, running
from pymc_bridge.pipeline.target import posterior_target
from pymc_bridge.pipeline.trace_checks import check_draws
from pymc_bridge.results.group import describe, read
from pymc_bridge.results.identity import identity

DEFAULT_SCALES = (0.25, 0.5, 1.0, 2.0, 4.0)


def prior_sensitivity(
    idata: Trace,
    model: Any,
    *,
    var_names: str | Sequence[str] | None = None,
    scales: Sequence[float] | None = None,
    models: Mapping[Any, Any] | None = None,
    null: Any = None,
    alternative: str | None = None,
    loo: bool = False,
    target_mcse: float = 0.01,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    transformed: Mapping[str, str] | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> xr.Dataset:
    """The log marginal likelihood under each of several priors.

    The draws at hand are reweighted to each prior. Where that would be unreliable, the model is
    sampled again under it.

    Parameters
    ----------
    idata, model
        A fit. Neither is changed.
    var_names : str or sequence of str, optional
        Variables or Bambi terms whose priors to widen: about the centre of a location-scale
        prior, and about zero for a positive one.
    scales : sequence of float, optional
        Multipliers of the width. By default 1/4, 1/2, 1, 2 and 4.
    models : mapping, optional
        In place of those two: from labels to models with the same parameters and data.
    null : optional
        A result, or an ``(idata, model)`` pair, to give Bayes factors against. It keeps its priors.
        Or a hypothesis about the model, such as ``"slope = 0"``, whose priors change with the model's.
    alternative : str, optional
        A hypothesis to take in place of the whole model, such as ``"slope > 0"``.
    loo : bool
        Whether to add ``elpd_loo``, ``elpd_loo_se`` and ``loo_reliable``.
    target_mcse, potentials, improper, transformed, random_seed, progressbar
        As in `compute_log_marginal`.
    executor : concurrent.futures.Executor, optional
        Where to compute the points.

    Returns
    -------
    Dataset
        Along ``prior``, in the order given: ``log_marginal_likelihood``, ``mcse``, ``refitted``,
        ``reliable`` and ``warning``. With ``null`` also ``log_bf``, ``log_bf_mcse`` and
        ``evidence``; for scales the attribute ``crossings`` then lists those at which the Bayes
        factor passes 1, by interpolation. The coordinate ``prior_scale`` is the prior's own scale,
        if it is one number. The attributes ``alternative`` and ``null`` say what was compared.

    Examples
    --------
    >>> pb.prior_sensitivity(idata, model, var_names="slope", null="slope = 0", alternative="slope > 0")
    """
    if (models is None) == (var_names is None) or (models is not None and scales is not None):
        raise BridgeError("Pass either `var_names` with `scales`, or `models`.")
    settings, rng = settings_for(target_mcse=target_mcse), generator(random_seed)
    names = listed(() if var_names is None else var_names)
    with running(progressbar) as runtime:
        base = prepare_fit(idata, model, Declarations(potentials, improper, transformed))
        declarations = base.declarations
        if not base.n_parameters:
            raise BridgeError("The model has no continuous parameters, and so no prior to vary.")
        texts = [alternative, null if isinstance(null, str) else None]
        if loo and any(texts):
            raise BridgeError("LOO is not given for a hypothesis. Pass loo=False.")
        for text in filter(None, texts):
            parse(text, base)  # a mistake shows before anything is compiled
        baseline = None if null is None or isinstance(null, str) else _null_result(null, declarations, rng)
        if models is None:
            labels: list[Any] = checked_scales(DEFAULT_SCALES if scales is None else scales)
            target, priors = rescaled_priors(idata, base, names, labels, list(filter(None, texts)), runtime)
        else:
            labels, priors, target = list(models), priors_of_models(base, models), posterior_target(base, runtime)
        base = target.problem
        unconfirmed = [] if baseline is None else check_comparable({"the model": identity(base), "null": baseline})
        check_draws(target)
        fitted = FittedDraws.of(target)
    seeds = rng.spawn(len(priors))
    jobs = [
        partial(hypotheses_under, p, texts, fitted, declarations, settings, s)
        if any(texts)
        else partial(estimate_under, p, fitted, declarations, settings, loo, s)
        for p, s in zip(priors, seeds, strict=True)
    ]
    with showing_progress(progressbar):
        points = list(run_with_progress(jobs, len(jobs), executor, "Priors"))
    result, messages = curve_of(labels, points, loo)
    result.attrs = {"var_names": ", ".join(names), "alternative": alternative or "the model"}
    if (width := prior_width(base.snapshot, names)) is not None:
        result = result.assign_coords(prior_scale=width * result["prior"])
    if isinstance(null, str):
        nulls, found = curve_of(labels, [point.null if isinstance(point, Point) else point for point in points], False)
        result, messages = against(result, nulls, models is None).assign_attrs(null=null), [*messages, *found]
    if baseline is not None:
        result = against(result, baseline, models is None).assign_attrs(null=_name_of(baseline))
        messages += [f"null: {m}" for m in describe(baseline)["messages"] if not baseline["reliable"]]
    warn([*unconfirmed, *dict.fromkeys(messages)])
    return result


def _null_result(null: Any, declarations: Declarations, rng: np.random.Generator) -> xr.Dataset:
    result = entries_for({"null": null}, declarations, rng)["null"].result
    if isinstance(result, Exception):
        raise BridgeError(f"The null model has no result. {result}") from result
    return read(result)


def _name_of(null: xr.Dataset) -> str:
    formula = describe(null)["formula"]
    return f"the null model {formula}" if formula else "the null model"
