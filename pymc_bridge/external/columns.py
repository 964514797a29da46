"""Checks that a user's function and draws agree on the range of each column."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from pymc_bridge.core.coordinates.bounds import Bounds
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.diagnostics import MAX_UNVISITED_DRAWS
from pymc_bridge.core.draws import evenly
from pymc_bridge.core.numerics.statistics import effective_sample_size
from pymc_bridge.errors import BridgeError
from pymc_bridge.external.inputs import Table
from pymc_bridge.messages import Code, Message

N_PROBES, MAX_MIRRORED, N_EVALUATED, MIN_REMAINING = 3, 200, 16, 900
# In standard deviations: the outermost 20 of 4,000 normal draws span about 1.
ABRUPT_END = 0.2
USUAL_BOUNDS = np.array([-1.0, 0.0, 1.0])


def refuse_ignored_columns(table: Table, bounds: Bounds, density: Density) -> None:
    """`density` is the function on the scale of the draws. Between two bounds, a flat density is proper."""
    columns = np.flatnonzero(~(np.isfinite(bounds.lower) & np.isfinite(bounds.upper)))
    for base in table.x[:: len(table.x) // N_PROBES + 1]:
        x = np.tile(base, (len(columns) + 1, 1))
        furthest = np.abs(table.x[:, columns] - base[columns]).argmax(0)
        x[np.arange(len(columns)), columns] = table.x[furthest, columns]
        values = density.value(x)
        columns = columns[(values[:-1] == values[-1]) & np.isfinite(values[-1])]
        if not columns.size:
            return
    # A uniform density may have its bounds in the function.
    x = np.tile(table.x[0], (2, len(columns), 1))
    x[:, np.arange(len(columns)), columns] += np.outer([-1e6, 1e6], np.ptp(table.x[:, columns], axis=0))
    x = x.reshape(-1, len(base))
    allowed = ((bounds.lower < x) & (x < bounds.upper)).all(1)
    allowed[allowed] = density.value(x[allowed]) == density.value(table.x[:1])
    if ignored := [table.names[i] for i in columns[allowed.reshape(2, -1).any(0)].tolist()]:
        raise BridgeError(
            f"log_posterior ignores the columns {ignored}, so its integral is infinite. "
            "Leave out those that are no parameters, and give `lower` and `upper` for those with a uniform prior."
        )


def about_unvisited_ranges(table: Table, x: Array, density: Density) -> Iterator[Message]:
    """Draws that end abruptly where the function does not, most likely at a bound that was not passed."""
    n_near = min(len(x) // 10, MAX_MIRRORED)
    for column, sign in product(range(x.shape[1] if n_near else 0), (1, -1)):
        values = sign * x[:, column]
        rows = np.argsort(values)[:n_near]
        depths = values[rows] - values[rows[0]]
        if depths[n_near // 10] > ABRUPT_END * values.std() or density.counter.remaining < MIN_REMAINING:
            continue
        # The mass beyond the end is the mean ratio of the density at the draws' mirror images to that at the draws.
        slopes, some = (values - values.mean()) @ x / len(values) / values.var(), evenly(n_near, N_EVALUATED)
        log_ratios = density.value(x[rows[some]] - 2 * depths[some, None] * slopes) - density.value(x[rows[some]])
        share = np.exp(np.minimum(log_ratios, 1)).mean() * n_near / len(x)
        if share * effective_sample_size(values, table.chain) > MAX_UNVISITED_DRAWS:
            end = table.x[rows[0], column]
            text = f"the draws of column {table.names[column]!r} end at {end:.3g}, but the function has mass beyond."
            if np.abs(USUAL_BOUNDS - end).min() < ABRUPT_END * table.x[:, column].std() / 4:
                yield Message(Code.missing_bound, text, "Pass its bound in `lower` or `upper`.")
            else:
                yield Message(Code.unvisited_range, text, "The estimate includes it. If that is a bound, pass it.")
