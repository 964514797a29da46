"""The main job: model and trace -> density and draws -> estimate -> group."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from numbers import Integral as Whole
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from . import results
from ._compat import Trace, get_group, new_trace, set_group
from .belonging import check_draws
from .core.draws import Draws
from .core.integrate import Integral, integrate
from .core.recipes import check_dense_size
from .core.settings import MAX_BUDGET, Settings
from .errors import BridgeError, warn
from .identity import sketch
from .model.audit import is_custom
from .model.families import ingredients
from .model.layout import quoted
from .normalisation import Correction, corrected, corrections
from .problem import Declarations, Problem, prepare
from .runtime import Seed, generator, working

METHODS = ("auto", "normal", "warp3")
MIN_EVALUATIONS = 1000
# Below this share of the mass, a mode that no chain visited does not distort a summary.
NOTABLE_SHARE = 0.01
BAMBI_PRIORS = (
    "Default priors: Bambi scaled some priors from the data. A Bayes factor depends on them, "
    "so set your own, or check them with prior_sensitivity."
)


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
        "auto" chooses a proposal from the draws. The others are the textbook estimators.
    target_mcse : float
        The Monte Carlo error, in nats, that the run is sized to stay under.
    max_evaluations : int, optional
        The most density evaluations to spend on the bridge; 524,288 by default. The checks
        also evaluate each posterior draw, and the search for modes adds its own.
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
    """
    settings, rng = settings_for(method, target_mcse, max_evaluations), generator(random_seed)
    declarations = Declarations(potentials, improper, transformed, compile_kwargs)
    with working(progressbar) as tally:
        problem = prepare(idata, model, declarations, executor=executor, tally=tally)
        result = estimate(problem, settings, rng, idata)
    if messages := results.record(result, "messages"):
        warn(" ".join(messages))
    if not extend_inferencedata:
        return result
    idata = new_trace({}) if idata is None else idata
    set_group(idata, results.GROUP, result)
    return idata


def settings_for(method: str = "auto", target_mcse: float = 0.01, max_evaluations: int | None = None) -> Settings:
    if method not in METHODS:
        raise BridgeError(f"method must be one of {METHODS}, not {method!r}. See compare_estimators for others.")
    if not (isinstance(target_mcse, Real) and target_mcse > 0):
        raise BridgeError(f"target_mcse must be a positive number, not {target_mcse!r}.")
    if max_evaluations is not None and not (isinstance(max_evaluations, Whole) and max_evaluations >= MIN_EVALUATIONS):
        raise BridgeError(f"max_evaluations must be an integer of at least {MIN_EVALUATIONS}, not {max_evaluations!r}.")
    return Settings(method, float(target_mcse), int(max_evaluations or MAX_BUDGET))


def estimate(
    problem: Problem, settings: Settings, rng: np.random.Generator, trace: Trace = None, draws: Draws | None = None
) -> xr.Dataset:
    """The result for a problem. `draws` stand in for its own, and have been checked by the caller."""
    size = problem.sample.layout.size
    if settings.method != "auto":
        check_dense_size(size)
    if size and draws is None:
        check_draws(problem)
    found = corrections(problem, settings, rng)
    if not size:
        return _result(problem, None, _exact_value(problem), found, settings, trace)
    settings = settings.for_terms(problem.n_terms)
    integral = integrate(draws or problem.draws, problem.density, settings, problem.hints, rng)
    return _result(problem, integral, integral.log_marginal, found, settings, trace)


def _exact_value(problem: Problem) -> float:
    value = float(problem.snapshot.evaluate([problem.snapshot.model.logp()])[0])
    if not np.isfinite(value):
        raise BridgeError("The model gives the data a probability of zero. Check its parameters and the data.")
    return value


def _result(
    problem: Problem,
    integral: Integral | None,
    log_integral: float,
    found: Sequence[Correction],
    settings: Settings,
    trace: Trace,
) -> xr.Dataset:
    snapshot, findings = problem.snapshot, problem.audit
    total, mcse = corrected(log_integral, integral.mcse if integral else 0.0, found)
    fault = next(filter(None, [integral and integral.fault(), *(c.fault for c in found)]), None)
    cautions = [*_cautions(integral, mcse, settings), *(c.note for c in found if c.note)]
    cautions += [BAMBI_PRIORS] * problem.scaled_from_data
    scalars = {
        "log_marginal_likelihood": total,
        "mcse": mcse,
        "reliable": fault is None,
        "correction": float(sum(c.value for c in found)),
        "log_jacobian": problem.log_jacobian,
        "n_evaluations": problem.tally.done,
        "n_parameters": problem.sample.layout.size,
        "n_chains": problem.sample.x.shape[0],
        "n_draws": problem.sample.x.shape[1],
    }
    offset = total - integral.main.run.weighed.best.log_marginal if integral else 0.0
    custom = [rv for rv in snapshot.observations if is_custom(rv, ingredients(rv, snapshot.model))]
    written = [*custom, *findings.likelihood_potentials]
    notes = [f"The density of {quoted(written)} is taken as written, with all its constants."] * bool(written)
    notes += [f"{quoted(findings.periodic)} was integrated over one period."] * bool(findings.periodic)
    return results.build(
        scalars,
        results.diagnostics_of(integral, offset, problem.sample.chains),
        method=settings.method if integral else "exact",
        proposal=integral.main.run.name if integral else "none",
        messages=[fault] if fault else cautions,
        notes=notes + cautions * bool(fault),
        corrections=[{"reason": c.reason, "value": c.value, "mcse": c.mcse} for c in found],
        probes=problem.probes,
        **problem.records,
        draws=sketch(get_group(trace, "posterior"), [rv.name for rv in snapshot.model.free_RVs]),
    )


def _cautions(integral: Integral | None, mcse: float, settings: Settings) -> Iterator[str]:
    """What the reader of a reliable result must still know."""
    if integral is None:
        return
    if integral.unvisited_share > NOTABLE_SHARE:
        yield (
            f"Unvisited modes: {integral.unvisited_share:.0%} of the mass lies in modes that no chain visited "
            f"({integral.n_modes} modes in all). The estimate includes it; your posterior summaries miss it."
        )
    elif integral.misallocated_share > 10 * NOTABLE_SHARE:
        yield (
            f"Several modes: the chains cover {integral.n_modes} modes in the wrong proportions. "
            "The estimate allows for that; your posterior summaries do not."
        )
    if max(region.r_hat for region in integral.regions) > 1.2:
        yield "Poor draws: the chains have not converged. The estimate does not rest on them; your summaries do."
    if mcse > settings.target_mcse:
        factor = int(np.ceil((mcse / settings.target_mcse) ** 2))
        yield (
            f"Target missed: the error is {mcse:.2g}, above target_mcse={settings.target_mcse:g}. About "
            f"{(factor - 1) * len(integral.main.draws):,} more posterior draws, with "
            f"max_evaluations={factor * settings.max_evaluations}, would meet it."
        )
