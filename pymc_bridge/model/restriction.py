"""A user's test on named variables, as a test on unconstrained vectors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.errors import BridgeError
from pymc_bridge.model.discrete.supports import is_discrete
from pymc_bridge.model.layout import Layout, quoted
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot
from pymc_bridge.model.trace import Sample

# A prime that no variable's own axis is likely to match, so that a wrong shape shows.
N_TRIAL_POINTS = 37


@dataclass(frozen=True, eq=False)
class Restriction:
    """`test` gives the test for the rows of any layout that holds the ancestors of `reads`."""

    reads: Sequence[Variable]
    test: Callable[[Layout], Callable[[Array], Array]]


class _Values(dict[str, Array]):
    """Computes a variable when it is asked for, and so records which ones were."""

    def __init__(self, read: Callable[[str, Array], Array], x: Array) -> None:
        self.read, self.x = read, x

    def __missing__(self, name: str) -> Array:
        self[name] = np.moveaxis(self.read(name, self.x), 0, -1)
        return self[name]


def read_restriction(holds: Callable[[Mapping[str, Any]], Any], snapshot: Snapshot, sample: Sample) -> Restriction:
    def test(layout: Layout) -> Callable[[Array], Array]:
        read = _reader(snapshot, layout)
        return lambda x: np.asarray(holds(_Values(read, x)))

    example = "such as lambda p: p['effect'] > 0"
    if not callable(holds) or not sample.layout.size:
        raise BridgeError(f"The restriction must be a function of the model's free variables, {example}.")
    trial = _Values(_reader(snapshot, sample.layout), sample.rows[:N_TRIAL_POINTS])
    try:
        answer = np.asarray(holds(trial))
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise BridgeError(f"The restriction failed: {error} Write it for arrays, with & and |, {example}.") from error
    if answer.dtype != bool or answer.shape != (N_TRIAL_POINTS,) or not trial:
        raise BridgeError(
            f"The restriction must give one True or False for each point on the last axis, {example}. "
            "Reduce a vector with .all(0)."
        )
    return Restriction([snapshot.model[name] for name in trial], test)


def _reader(snapshot: Snapshot, layout: Layout) -> Callable[[str, Array], Array]:
    model = snapshot.model
    shapes = {model.rvs_to_values[rv]: shape for rv, shape in layout.shapes.items()}

    @cache
    def function(name: str) -> Callable[..., list[Array]]:
        names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
        if name not in names:
            raise BridgeError(f"{name!r} is not among the model's variables {names}.")
        if discrete := list(filter(is_discrete, snapshot.free_parents([model[name]]))):
            raise BridgeError(
                f"{name!r} rests on the discrete {quoted(discrete)}. Read `state_probability` in the result."
            )
        return snapshot.vectorised(model.replace_rvs_by_values([model[name]]), shapes)

    def read(name: str, x: Array) -> Array:
        with compiler_lock():
            return function(name)(*layout.split(x).values())[0]

    return read
