"""The marginal likelihood under other priors, from the fit at hand where that is reliable."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge._compat import Trace
from pymc_bridge.analyses.parsing import parse
from pymc_bridge.analyses.reweighting import FittedDraws, OtherPrior, Point, estimate_under, hypotheses_under
from pymc_bridge.comparison import evidence
from pymc_bridge.comparison.comparability import check_comparable
from pymc_bridge.comparison.loo import COLUMNS as LOO_COLUMNS
from pymc_bridge.comparison.sources import entries_for
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.messages import Code, Message
from pymc_bridge.model.arguments import resolve_model
from pymc_bridge.model.data import as_fitted
from pymc_bridge.model.dims import with_plain_tensors
from pymc_bridge.model.rescale import prior_width, rescalable
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.executors import run_with_progress
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.problem import Problem, assemble, prepare
from pymc_bridge.pipeline.progress import showing_progress
from pymc_bridge.pipeline.runtime import Runtime, Seed, generator, running
from pymc_bridge.pipeline.target import Target, posterior_target
from pymc_bridge.pipeline.trace_checks import check_draws
from pymc_bridge.results.group import describe, headline, read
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
    declarations = Declarations(potentials, improper, transformed)
    names = [var_names] if isinstance(var_names, str) else list(var_names or ())
    with running(progressbar) as runtime:
        base = prepare(idata, model, declarations)
        if not base.n_parameters:
            raise BridgeError("The model has no continuous parameters, and so no prior to vary.")
        texts = [alternative, null if isinstance(null, str) else None]
        if loo and any(texts):
            raise BridgeError("LOO is not given for a hypothesis. Pass loo=False.")
        for text in filter(None, texts):
            parse(text, base)  # a mistake shows before anything is compiled
        baseline = None if null is None or isinstance(null, str) else _null_result(null, declarations, rng)
        if models is None:
            labels: list[Any] = _checked_scales(DEFAULT_SCALES if scales is None else scales)
            target, priors = _rescaled(idata, base, names, labels, list(filter(None, texts)), runtime)
        else:
            labels, priors, target = list(models), _other_models(base, models), posterior_target(base, runtime)
        base = target.problem
        unconfirmed = [] if baseline is None else check_comparable({"the model": identity(base), "null": baseline})
        check_draws(target)
        # Stored transformed draws would mean other values under another support.
        posterior = base.whole_posterior[[rv.name for rv in base.snapshot.model.free_RVs]]  # type: ignore[index]
        fitted = FittedDraws(posterior, base.sample.x, target.draws.log_density, target.layout.labels, base.bambi)
    seeds = rng.spawn(len(priors))
    jobs = [
        partial(hypotheses_under, p, texts, fitted, declarations, settings, s)
        if any(texts)
        else partial(estimate_under, p, fitted, declarations, settings, loo, s)
        for p, s in zip(priors, seeds, strict=True)
    ]
    with showing_progress(progressbar):
        points = list(run_with_progress(jobs, len(jobs), executor, "Priors"))
    result, messages = _dataset(labels, points, loo)
    result.attrs = {"var_names": ", ".join(names), "alternative": alternative or "the model"}
    if (width := prior_width(base.snapshot, names)) is not None:
        result = result.assign_coords(prior_scale=width * result["prior"])
    if isinstance(null, str):
        nulls, found = _dataset(labels, [point.null if isinstance(point, Point) else point for point in points], False)
        result, messages = _against(result, nulls, models is None).assign_attrs(null=null), [*messages, *found]
    if baseline is not None:
        result = _against(result, baseline, models is None).assign_attrs(null=_name_of(baseline))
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


def _checked_scales(scales: Any) -> list[float]:
    values = np.atleast_1d(scales)
    if (
        values.dtype.kind not in "iuf"
        or values.ndim > 1
        or not (values.size and np.all((values > 0) & (values < np.inf)))
    ):
        raise BridgeError(f"`scales` must be a list of positive multipliers, not {scales!r}.")
    return list(values.astype(float))


def _rescaled(
    trace: Trace, base: Problem, names: Sequence[str], scales: Sequence[float], texts: Sequence[str], runtime: Runtime
) -> tuple[Target, list[OtherPrior]]:
    """One compiled density serves the model as fitted, and every scale."""
    model, multiplier = rescalable(base.snapshot, names)
    same = assemble(trace, base.whole_posterior, Snapshot(model), base.declarations, base.bambi)
    pins = [pin for text in texts for pin in parse(text, same).constraint.pins]
    target = posterior_target(same, runtime, [multiplier], pinnable=pins)
    compiled = target.compiled
    assert compiled is not None
    priors = [
        OtherPrior(Snapshot(model, {multiplier: np.array(scale)}), compiled.at(scale, *[0] * len(pins)))
        for scale in scales
    ]
    return target, priors


def _other_models(base: Problem, models: Mapping[Any, Any]) -> list[OtherPrior]:
    if not isinstance(models, Mapping) or not models:
        raise BridgeError("`models` must map labels to models, such as {'narrow': model_a, 'wide': model_b}.")
    priors = []
    for label, other in models.items():
        snapshot = with_plain_tensors(as_fitted(None, resolve_model(None, other)))
        own, fitted = ({rv.name: shape for rv, shape in s.shapes.items()} for s in (snapshot, base.snapshot))
        if unlike := sorted(dict(own.items() ^ fitted.items())):
            raise BridgeError(f"{label!r} differs from the fit in the parameters {unlike}. Sample it, and use compare.")
        try:
            records = identity(base.with_model(snapshot))
        except BridgeError as error:
            raise BridgeError(f"{label!r}: {error}") from None
        check_comparable({"the fitted model": identity(base), label: records})
        priors.append(OtherPrior(snapshot))
    return priors


def _dataset(
    labels: Sequence[Any], points: Sequence[Point | Exception | None], loo: bool
) -> tuple[xr.Dataset, list[str]]:
    if not any(isinstance(point, Point) for point in points):
        raise BridgeError(f"No prior gave a result. {points[0]}") from points[0]  # type: ignore[misc]
    names = ["log_marginal_likelihood", "mcse", "refitted", "reliable", "warning", *(LOO_COLUMNS if loo else ())]
    rows, messages = [], []
    for label, point in zip(labels, points, strict=True):
        if not isinstance(point, Point):
            rows.append([np.nan, np.nan, True, False, f"failed: {point}", np.nan, np.nan, False])
            messages.append(str(Message(Code.model_failed, f"the prior {label} has no result.", str(point))))
            continue
        found = describe(point.result)
        rows.append(
            [
                found[names[0]],
                found["mcse"],
                point.refitted,
                found["reliable"],
                headline(point.result),
                *point.score[:3],
            ]
        )
        messages += [f"prior {label}: {message}" for message in found["messages"]]
    columns = {name: ("prior", [row[i] for row in rows]) for i, name in enumerate(names)}
    return xr.Dataset(columns, {"prior": [label if np.isscalar(label) else str(label) for label in labels]}), messages


def _against(result: xr.Dataset, null: xr.Dataset, by_scale: bool) -> xr.Dataset:
    log_bf = result["log_marginal_likelihood"] - null["log_marginal_likelihood"]
    graded = log_bf.where(result["reliable"] & null["reliable"])
    result = result.assign(
        log_bf=log_bf,
        log_bf_mcse=np.hypot(result["mcse"], null["mcse"]),
        evidence=("prior", [evidence.in_words(value, "the alternative", "the null") for value in graded.to_numpy()]),
    )
    if by_scale:
        curve = log_bf.dropna("prior").sortby("prior")
        x, y = np.log(curve["prior"].to_numpy()), curve.to_numpy()
        before = np.flatnonzero((y[:-1] > 0) != (y[1:] > 0))
        result.attrs["crossings"] = np.exp(x[before] - y[before] * np.diff(x)[before] / np.diff(y)[before])
    return result
