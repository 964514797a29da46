"""Predictions averaged over models by their posterior probabilities."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from pymc_bridge._compat import TRACE_TYPES, Trace, get_group, new_trace
from pymc_bridge.comparison.rows import column, log_priors, read_rows
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.trace import SAMPLE_DIMS
from pymc_bridge.pipeline.runtime import Seed, generator
from pymc_bridge.pipeline.transformed import SCALES, untransformed_name


def average_predictions(
    traces: Mapping[Any, Trace], table: pd.DataFrame, *, group: str = "posterior_predictive", random_seed: Seed = None
) -> Trace:
    """Mix the models' predictive draws in proportion to their posterior probabilities.

    Parameters
    ----------
    traces : mapping
        From each model's name to its trace, or to an ``(idata, model)`` pair. Names, not
        positions, match them to the table.
    table : DataFrame
        From `compare`.
    group : str
        The group to average, such as "predictions".
    random_seed : int or Generator, optional

    Returns
    -------
    InferenceData or DataTree
        ``group`` holds the variables that all models share, as one chain with as many draws as
        the shortest trace has. The coordinate ``model`` names each draw's source. If the models
        differ in ``transformed``, it holds those responses alone, on the scale of the data.

    Examples
    --------
    >>> pb.average_predictions(fits, pb.compare(fits))
    """
    rows, log_weights = read_rows(table), model_weights(table)
    if set(traces) != set(log_weights.index):
        raise BridgeError(f"Pass a trace for each of {list(log_weights.index)} and no other.")
    sources = {row.name: _draws(row.name, traces[row.name], group) for row in rows}
    scales: dict[Any, Mapping[str, str]] = {
        row.name: row.details["declared"]["transformed"] if row.details else {} for row in rows
    }
    if any(own != scales[rows[0].name] for own in scales.values()):
        sources = {name: _on_scale_of_data(draws, scales[name], scales.values()) for name, draws in sources.items()}
    shared = [name for name in next(iter(sources.values())) if all(name in draws for draws in sources.values())]
    if group == "posterior" and (lacking := {name for draws in sources.values() for name in draws} - set(shared)):
        raise BridgeError(
            f"Some models lack {sorted(map(str, lacking))}. Use average_posterior, which allows for that."
        )
    if not shared:
        raise BridgeError(f"The models share no variable in {group!r}. Give the predicted variable one name in all.")
    rng, weights = generator(random_seed), special.softmax(log_weights.to_numpy())
    n_draws = min(draws.sizes["chain"] * draws.sizes["draw"] for draws in sources.values())
    counts = rng.multinomial(n_draws, weights / weights.sum())
    parts = [some_draws(draws[shared], name, n, rng) for (name, draws), n in zip(sources.items(), counts, strict=True)]
    try:
        if len({frozenset(part.dims) for part in parts}) > 1:
            raise ValueError("their dimensions differ")
        mixed = xr.concat(parts, "draw", join="exact", coords="minimal", compat="override")
    except ValueError as error:
        raise BridgeError(f"The predictions do not line up: {error}. Predict the same points with each.") from error
    mixed = mixed.isel(draw=rng.permutation(n_draws)).assign_coords(draw=np.arange(n_draws)).expand_dims(chain=[0])
    return new_trace({group: mixed.drop_attrs()})


def _draws(name: Any, source: Any, group: str) -> xr.Dataset:
    trace = source[0] if isinstance(source, tuple | list) else source
    draws = get_group(trace, group) if isinstance(trace, TRACE_TYPES) else None
    if draws is None or not set(SAMPLE_DIMS) <= set(draws.dims):
        raise BridgeError(f"The trace of {name!r} has no draws in {group!r}. Call pm.sample_posterior_predictive.")
    return draws


def _on_scale_of_data(draws: xr.Dataset, own: Mapping[str, str], every: Iterable[Mapping[str, str]]) -> xr.Dataset:
    """The responses that some model transforms. Other variables, such as a mean, are on unlike scales."""
    plain = {untransformed_name(name, scale) for scales in every for name, scale in scales.items()}
    back = {
        untransformed_name(name, s): xr.apply_ufunc(SCALES[s][0], draws[name])
        for name, s in own.items()
        if name in draws
    }
    return xr.Dataset({name: draws[name] for name in plain if name in draws} | back)


def model_weights(table: pd.DataFrame) -> pd.Series:
    """The logs of the posterior probabilities, up to a constant. They stay finite where a weight rounds to 0."""
    rows = read_rows(table)
    if "weight" not in table or any(row.failed for row in rows):
        raise BridgeError("Pass a table from compare, or some of its rows, in which every model has a result.")
    weights = column(rows, "weight")
    lost = (weights == 0).any() and all(row.details for row in rows)
    with np.errstate(divide="ignore"):
        values = column(rows, "log_marginal") + log_priors(rows) if lost else np.log(weights)
    return pd.Series(values, pd.Index([row.name for row in rows], tupleize_cols=False))


def some_draws(draws: xr.Dataset, name: Any, n: int, rng: np.random.Generator) -> xr.Dataset:
    chain, draw = divmod(rng.choice(draws.sizes["chain"] * draws.sizes["draw"], n, replace=False), draws.sizes["draw"])
    picked = draws.drop_vars(SAMPLE_DIMS, errors="ignore").isel(
        chain=xr.Variable("draw", chain), draw=xr.Variable("draw", draw)
    )
    return picked.transpose("draw", ...).assign_coords(model=("draw", np.full(n, str(name))))
