"""Reads a user's draws, bounds and functions, and says what is wrong with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_bridge.core.coordinates.bounds import Bounds
from pymc_bridge.core.density import Array, Evaluate
from pymc_bridge.errors import BridgeError

MIN_DRAWS = 4
CHAIN_COLUMNS = ("chain", "chain__")
# The least variance, on the scale of correlations, that a direction of the draws may have.
SINGULAR = 1e-13


@dataclass(frozen=True)
class Table:
    """Draws as rows, one chain after another."""

    x: Array
    chain: Array
    names: Sequence[Any]

    def named(self, columns: Array) -> list[Any]:
        return [self.names[i] for i in np.flatnonzero(columns).tolist()]


def read_draws(draws: Any) -> Table:
    chain, names = None, None
    if isinstance(draws, pd.DataFrame):
        draws = draws.reset_index([name for name in CHAIN_COLUMNS if name in draws.index.names])
        if label := next((name for name in CHAIN_COLUMNS if name in draws), None):
            draws = draws.sort_values(label, kind="stable")
            chain = pd.factorize(draws[label])[0]
        # Stan's own columns end in two underscores.
        names = [c for c in draws if c not in ("chain", "draw") and not str(c).endswith("__")]
        draws = draws[names]
    try:
        x = np.array(draws, float, order="C")
    except (TypeError, ValueError) as error:
        raise BridgeError(f"The draws must be an array or a DataFrame of numbers: {error}.") from error
    if not 1 <= x.ndim <= 3 or 0 in x.shape[1:]:
        raise BridgeError(
            f"The draws have shape {x.shape}. Pass (draw,), (draw, parameter) or (chain, draw, parameter)."
        )
    x = x[None, :, None] if x.ndim == 1 else x[None] if x.ndim == 2 else x
    chain = np.repeat(np.arange(x.shape[0]), x.shape[1]) if chain is None else chain
    table = Table(x.reshape(-1, x.shape[2]), chain, names or range(x.shape[2]))
    if len(table.x) < MIN_DRAWS:
        raise BridgeError(
            f"Too few draws: {len(table.x)}. Pass at least {MIN_DRAWS}, and for a good result a thousand."
        )
    if not np.isfinite(table.x).all():
        raise BridgeError(
            f"Some draws of the columns {table.named(~np.isfinite(table.x).all(0))} are NaN or infinite. Drop them."
        )
    return table


def read_bounds(lower: Any, upper: Any, table: Table) -> Bounds:
    bounds = Bounds(_read_bound(lower, -np.inf, table), _read_bound(upper, np.inf, table))
    if not (bounds.lower < bounds.upper).all():
        raise BridgeError(f"`lower` is not below `upper` in the columns {table.named(~(bounds.lower < bounds.upper))}.")
    outside = ((table.x <= bounds.lower) | (table.x >= bounds.upper)).any(0)
    if outside.any():
        raise BridgeError(
            f"Some draws of the columns {table.named(outside)} lie on or outside the bounds. "
            "Pass the draws on the scale of `lower` and `upper`."
        )
    return bounds


def _read_bound(bound: Any, default: float, table: Table) -> Array:
    if isinstance(bound, Mapping | pd.Series):
        if unknown := [name for name in dict(bound) if name not in table.names]:
            raise BridgeError(f"The bounds name {unknown}, which are not among the columns {list(table.names)}.")
        bound = [bound.get(name) for name in table.names]
    try:
        values = np.broadcast_to(np.array(bound, object), len(table.names))
        return np.array([default if value is None else value for value in values], float)
    except (TypeError, ValueError) as error:
        raise BridgeError(f"A bound must be one number, or one for each of the {len(table.names)} columns.") from error


def check_rank(x: Array, table: Table) -> None:
    culprits = np.ptp(x, axis=0) == 0
    if not culprits.any() and len(x) <= x.shape[1]:
        raise BridgeError(
            f"The covariance of {len(x)} draws of {x.shape[1]} parameters is singular. "
            "Take more draws, and check that draws are rows."
        )
    if not culprits.any():
        variances, directions = np.linalg.eigh(np.atleast_2d(np.corrcoef(x, rowvar=False)))
        culprits = (np.abs(directions[:, variances < SINGULAR]) > 1e-4).any(1)
    if culprits.any():
        raise BridgeError(
            f"The covariance of the draws is singular: the columns {table.named(culprits)} are constant or "
            "determine each other. Leave out derived quantities, and one element of each simplex."
        )


def as_evaluate(log_posterior: Callable[..., Any], gradient: Callable[..., Any] | None, vectorized: bool) -> Evaluate:
    def evaluate(x: Array, with_gradient: bool) -> tuple[Array, Array]:
        values = _apply(log_posterior, "log_posterior", x, (), vectorized)
        slopes, alive = np.zeros(x.shape), np.isfinite(values)
        if with_gradient and gradient is not None and alive.any():
            slopes[alive] = _apply(gradient, "gradient", x[alive], x.shape[1:], vectorized)
        return values, slopes

    return evaluate


def _apply(function: Callable[..., Any], name: str, x: Array, shape: tuple[int, ...], vectorized: bool) -> Array:
    """The function gets copies, so that it may change its argument."""

    def call(argument: Array) -> Any:
        try:
            return function(argument.copy())
        except Exception as error:
            if argument.ndim == 2 and len(argument) > 1:  # find the row that raised
                for half in np.array_split(argument, 2):
                    call(half)
            raise BridgeError(
                f"{name} raised {error!r} at the point {np.atleast_2d(argument)[0].tolist()}. "
                "Return -inf where the density is zero, or pass `lower` and `upper`."
            ) from error

    returned = call(x) if vectorized else [call(point) for point in x]
    try:
        return np.array(returned, float).reshape(len(x), *shape)
    except (TypeError, ValueError):
        try:  # a function may answer with a scalar here and a one-element array there
            return np.array([np.reshape(value, shape) for value in returned], float).reshape(len(x), *shape)
        except (TypeError, ValueError) as error:
            expected = f"{shape[0]} numbers" if shape else "one number"
            raise BridgeError(f"{name} must return {expected} for each point. Check `vectorized`.") from error
