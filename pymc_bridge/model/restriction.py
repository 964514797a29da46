"""A test on named variables, as margins on unconstrained vectors: it holds where all of them are positive."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.errors import BridgeError
from pymc_bridge.model.bambi import BambiDetails
from pymc_bridge.model.discrete.supports import is_discrete
from pymc_bridge.model.layout import Layout, quoted
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot
from pymc_bridge.model.traced import Traced, margins_of

# A prime that no variable's own axis is likely to match, so that a wrong shape shows.
N_TRIAL_POINTS = 37

Holds = Callable[[Mapping[str, Any]], Any]


@dataclass(frozen=True, eq=False)
class Restriction:
    """`margins_for` gives the (point, margin) function for the rows of any layout with the ancestors of `reads`."""

    reads: Sequence[Variable]
    margins_for: Callable[[Layout], Callable[[Array], Array]]
    n_margins: int

    def complement(self) -> list["Restriction"]:
        """Disjoint pieces of where it fails. In each, one margin is the first that is negative."""

        def piece(signs: Array) -> "Restriction":
            def margins_for(layout: Layout) -> Callable[[Array], Array]:
                margins = self.margins_for(layout)
                return lambda x: margins(x)[:, : len(signs)] * signs

            return replace(self, margins_for=margins_for, n_margins=len(signs))

        return [piece(np.r_[np.ones(n_held), -1]) for n_held in range(self.n_margins)]


class _Values(dict[str, Array]):
    """Computes a variable when it is asked for, and so records which ones were."""

    def __init__(self, read: Callable[[str, Array], Array], x: Array, centring: Mapping[str, Any]) -> None:
        self.read, self.x, self.centring = read, x, centring

    def __missing__(self, name: str) -> Array:
        values = np.moveaxis(self.read(name, self.x), 0, -1).view(Traced)
        for slope, means in self.centring.get(name, {}).items():  # the intercept as Bambi reports it
            values = values - np.tensordot(means, self[slope], means.ndim)
        self[name] = values
        return values


def read_restriction(holds: Holds, snapshot: Snapshot, layout: Layout, x: Array, bambi: BambiDetails) -> Restriction:
    """`x` are some points of the layout."""
    reader = _Reader(snapshot)

    def margins_for(own: Layout) -> Callable[[Array], Array]:
        return lambda x: margins_of(holds(_Values(partial(reader, own), x, bambi.centring))).T

    example = "such as lambda p: p['effect'] > 0"
    if not callable(holds) or not layout.size:
        raise BridgeError(f"The restriction must be a function of the model's continuous variables, {example}.")
    trial = _Values(partial(reader, layout), x[:N_TRIAL_POINTS], bambi.centring)
    try:
        answer = holds(trial)
    except BridgeError:
        raise
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise BridgeError(f"The restriction failed: {error} Write it for arrays, with & and |, {example}.") from error
    if np.asarray(answer).dtype != bool or np.shape(answer) != (N_TRIAL_POINTS,) or not trial:
        raise BridgeError(
            f"The restriction must give one True or False for each point on the last axis, {example}. "
            "Reduce a vector with .all(0)."
        )
    return Restriction([snapshot.model[name] for name in trial], margins_for, len(margins_of(answer)))


def named_values(snapshot: Snapshot, layout: Layout, x: Array, bambi: BambiDetails) -> Mapping[str, Array]:
    """Each variable at some points, which run along the last axis."""
    return _Values(partial(_Reader(snapshot), layout), x, bambi.centring)


def variable_named(name: str, snapshot: Snapshot) -> Variable:
    """A free variable or a deterministic that rests on continuous variables alone."""
    model = snapshot.model
    names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    if name not in names:
        nearest = difflib.get_close_matches(str(name), names, 4, 0.3) or names[:12]
        raise BridgeError(
            f"{name!r} is not among the model's variables. The nearest are {nearest}. "
            "In a hypothesis, put a name that is no identifier in backticks."
        )
    if discrete := list(filter(is_discrete, snapshot.free_parents([model[name]]))):
        raise BridgeError(f"{name!r} rests on the discrete {quoted(discrete)}. Read `state_probability` in the result.")
    return model[name]


@dataclass
class _Reader:
    """Gives a named variable at the rows of a layout."""

    snapshot: Snapshot
    functions: dict[tuple[Any, ...], Callable[..., list[Array]]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"functions": {}}

    @compiler_lock()
    def __call__(self, layout: Layout, name: str, x: Array) -> Array:
        model, key = self.snapshot.model, (name, *layout.shapes)
        if key not in self.functions:
            shapes = {model.rvs_to_values[rv]: shape for rv, shape in layout.shapes.items()}
            graphs = model.replace_rvs_by_values([variable_named(name, self.snapshot)])
            self.functions[key] = self.snapshot.vectorised(graphs, shapes)
        return self.functions[key](*layout.split(x).values())[0]
