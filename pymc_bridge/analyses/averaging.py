"""Parameters averaged over models by their posterior probabilities."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from pymc_bridge._compat import TRACE_TYPES, Trace, get_group, new_trace
from pymc_bridge.analyses.terms import term_pins
from pymc_bridge.arguments import listed
from pymc_bridge.comparison.averaging import model_weights, some_draws
from pymc_bridge.comparison.rows import Row, read_rows
from pymc_bridge.core.numerics.hmc import N_REFINING_CHAINS
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.arguments import resolve_model
from pymc_bridge.model.bambi import intercept_shift
from pymc_bridge.model.layout import constrain
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.trace import SAMPLE_DIMS, in_model_order, read_posterior
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.problem import prepare
from pymc_bridge.pipeline.runtime import Runtime, Seed, generator, running
from pymc_bridge.pipeline.submodel import Submodels
from pymc_bridge.pipeline.target import Constraint, posterior_target
from pymc_bridge.pipeline.trace_checks import check_draws
from pymc_bridge.results.identity import model_records

N_CHAINS, N_DRAWS_OF_NULLS = 4, 4000
# A submodel's chains move this many times for each draw that is kept.
THINNING = 4


class Source(NamedTuple):
    """One model's posterior."""

    variables: Mapping[str, xr.DataArray]  # that it has, each with the dims and labels of a draw
    draw: Callable[[int, np.random.Generator], xr.Dataset]
    constant: Callable[[str], Any]  # the value of a variable that it lacks
    n_draws: int


def average_posterior(
    fits: Any,
    table: pd.DataFrame,
    *,
    var_names: str | Sequence[str] | None = None,
    conditional: bool = False,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Trace:
    """Mix the models' posterior draws in proportion to their posterior probabilities.

    Parameters
    ----------
    fits : mapping or tuple
        From each model's name to its trace or its ``(idata, model)`` pair; a model without
        parameters has None for a trace. For a table from `compare_terms`, the one pair.
    table : DataFrame
        From `compare` or `compare_terms`, or some of its rows.
    var_names : str or sequence of str, optional
        By default every variable of any model.
    conditional : bool
        Whether to average each variable over only the models that have it. Otherwise a model that
        lacks one adds a point mass: at its constant of that name if it has one, or else at 0.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    InferenceData or DataTree
        With the group ``posterior``. Unless ``conditional``, its coordinate ``model`` names each
        draw's source.

    Examples
    --------
    >>> az.summary(pb.average_posterior((idata, model), pb.compare_terms(idata, model)))
    """
    weights, rng = model_weights(table), generator(random_seed)
    with running(progressbar) as runtime:
        rows = read_rows(table)
        is_one_fit = isinstance(fits, tuple | list) or "dropped" in (rows[0].details or {})
        sources = _submodels(fits, rows, runtime, rng) if is_one_fit else _fitted(fits, list(weights.index))
        templates = _templates(sources, var_names)
        n_draws = min(source.n_draws for source in sources.values()) // N_CHAINS * N_CHAINS
        groups: dict[tuple[Any, ...], list[str]] = {}
        for name in templates:
            having = tuple(model for model, own in sources.items() if name in own.variables or not conditional)
            groups.setdefault(having, []).append(name)
        mixed = [
            _mixed({name: templates[name] for name in names}, sources, weights[list(having)], n_draws, rng)
            for having, names in groups.items()
        ]
    posterior = xr.merge([part.drop_vars("model") for part in mixed] if conditional else mixed)
    return new_trace({"posterior": posterior[list(templates)]})


def _templates(sources: Mapping[Any, Source], var_names: str | Sequence[str] | None) -> dict[str, xr.DataArray]:
    every = {name: own for source in sources.values() for name, own in source.variables.items()}
    names = listed(every if var_names is None else var_names)
    if not names or not set(names) <= set(every):
        raise BridgeError(f"`var_names` must list some of the models' variables {list(every)}, not {names}.")
    for name in names:
        for own in (source.variables[name] for source in sources.values() if name in source.variables):
            if own.sizes != every[name].sizes or any(
                set(own.get_index(d)) != set(every[name].get_index(d)) for d in own.dims
            ):
                raise BridgeError(f"The models' {name!r} differ in shape or labels. Leave it out of `var_names`.")
    return {name: every[name] for name in names}


def _mixed(
    templates: Mapping[str, xr.DataArray],
    sources: Mapping[Any, Source],
    log_weights: pd.Series,
    n_draws: int,
    rng: np.random.Generator,
) -> xr.Dataset:
    origins = rng.choice(len(log_weights), n_draws, p=special.softmax(log_weights.to_numpy()))
    values = {name: np.empty((n_draws, *own.shape)) for name, own in templates.items()}
    for origin in np.unique(origins):
        source, rows = sources[log_weights.index[origin]], origins == origin
        draws = source.draw(int(rows.sum()), rng)
        for name, own in templates.items():
            has = name in source.variables
            values[name][rows] = (
                draws[name].reindex_like(own).transpose("draw", *own.dims) if has else source.constant(name)
            )
    variables = {
        name: xr.DataArray(values[name].reshape(N_CHAINS, -1, *own.shape), own.indexes, (*SAMPLE_DIMS, *own.dims))
        for name, own in templates.items()
    }
    models = np.array([str(name) for name in log_weights.index])[origins].reshape(N_CHAINS, -1)
    return xr.Dataset(
        variables, {"chain": range(N_CHAINS), "draw": range(models.shape[1]), "model": (SAMPLE_DIMS, models)}
    )


def _of_a_draw(posterior: xr.Dataset) -> dict[str, xr.DataArray]:
    return {str(name): own.isel(chain=0, draw=0, drop=True) for name, own in posterior.items() if "draw" in own.dims}


def _fitted(fits: Any, names: Sequence[Any]) -> dict[Any, Source]:
    if not isinstance(fits, Mapping) or not set(names) <= set(fits):
        raise BridgeError(f"Pass a dict with the fit of each of {names}.")
    sources = {}
    for name in names:
        trace, model = fits[name] if isinstance(fits[name], tuple | list) else (fits[name], None)
        if trace is not None and not isinstance(trace, TRACE_TYPES):
            raise BridgeError(f"The fit of {name!r} holds no draws. Pass its trace, or an (idata, model) pair.")
        posterior, constant = get_group(trace, "posterior"), partial(_constant, trace, model)
        if posterior is None:
            sources[name] = Source({}, lambda n, rng: xr.Dataset(), constant, N_DRAWS_OF_NULLS)
        else:
            posterior = read_posterior(trace)
            n_draws = posterior.sizes["chain"] * posterior.sizes["draw"]
            sources[name] = Source(_of_a_draw(posterior), partial(some_draws, posterior, name), constant, n_draws)
    return sources


def _constant(trace: Trace, model: Any, name: str) -> Any:
    if name in (data := get_group(trace, "constant_data") or xr.Dataset()):
        return data[name].to_numpy()
    snapshot = None if model is None else Snapshot(resolve_model(trace, model))
    if snapshot is None or name not in snapshot.model.named_vars:
        return 0.0
    if snapshot.free_parents([snapshot.model[name]]):
        raise BridgeError(f"A trace lacks its model's {name!r}. Sample without `var_names`.")
    return snapshot.evaluate([snapshot.model[name]])[0]


def _submodels(fits: Any, rows: Sequence[Row], runtime: Runtime, rng: np.random.Generator) -> dict[Any, Source]:
    pair = next(iter(fits.values())) if isinstance(fits, Mapping) and len(fits) == 1 else fits
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise BridgeError("For a table from compare_terms, pass the (idata, model) pair that it came from.")
    if not all("dropped" in (row.details or {}) for row in rows):
        raise BridgeError("One fit needs the table from compare_terms, whose details a CSV file does not keep.")
    dropped, details = {row.name: row.details["dropped"] for row in rows if row.details}, rows[0].details or {}
    problem = prepare(pair[0], pair[1], Declarations(**details["declared"]))
    if problem.priors != details["priors"] or model_records(problem)["data"]["values"] != details["data"]["values"]:
        raise BridgeError("The table is of another model or other data. Pass the pair that it came from.")
    pins = term_pins(problem, {term for own in dropped.values() for term in own} or None)
    target = posterior_target(problem, runtime, pinnable=list(pins.values()))
    family, model, posterior = (
        Submodels.of(target, check_draws(target), rng),
        problem.snapshot.model,
        read_posterior(pair[0]),
    )
    shown = {name: own for name, own in _of_a_draw(posterior).items() if name in model.named_vars}

    def draw(terms: Sequence[str], n: int, rng: np.random.Generator) -> xr.Dataset:
        submodel = family.under(Constraint([pins[term] for term in terms]), rng)
        x = submodel.new_draws(THINNING * -(-n // N_REFINING_CHAINS)).x[THINNING - 1 :: THINNING]
        values = constrain(
            problem.snapshot, target.layout, submodel.to_model(rng.permutation(x)[:n]), [model[name] for name in shown]
        )
        ordered = (in_model_order(own, model) for own in shown.values())
        draws = xr.Dataset(
            {own.name: own.expand_dims(draw=n).copy(data=v) for own, v in zip(ordered, values.values(), strict=True)}
        )
        shifts = {name: intercept_shift(draws, name, slopes, model) for name, slopes in problem.bambi.centring.items()}
        return draws.assign({name: draws[name] - shift for name, shift in shifts.items()})

    return {
        name: Source(
            {key: own for key, own in shown.items() if key not in [pins[term].rv.name for term in terms]},
            partial(draw, terms) if terms else partial(some_draws, posterior, name),
            lambda name: 0.0,
            posterior.sizes["chain"] * posterior.sizes["draw"],
        )
        for name, terms in dropped.items()
    }
