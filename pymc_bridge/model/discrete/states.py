"""The joint states over which the discrete variables are summed.

The *outer* variables are enumerated together. Given those, the elements of the others fall into independent
*components*, which go through their states side by side.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.errors import BridgeError
from pymc_bridge.model.discrete.dependence import NONE, components
from pymc_bridge.model.discrete.supports import Window
from pymc_bridge.model.snapshot import Array

MAX_STATES = 2**13
# States times the terms that depend on them.
MAX_TERMS = 2**25


class Statistics(NamedTuple):
    """Posterior probabilities."""

    scalars: Array  # of the values in `States.scalars`
    parts: Array
    ends: Array  # summed over the elements: of a value where a window cuts the support, and of the one before it


@dataclass(frozen=True)
class States:
    """Arrays run over (outer state, inner state, ...). The last component holds the terms without an inner element."""

    windows: Mapping[Variable, Window]
    tables: Mapping[Variable, Array]  # (outer, inner, element) values
    component_of: Mapping[Variable, Array]  # by element
    component_of_terms: Sequence[Array]
    is_state: Array  # (inner, component): False where a component with fewer states repeats one
    n_outer: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n_outer, *self.is_state.shape

    @property
    def n_parts(self) -> int:
        """One for each outer state, or, if there is only one, for each inner state."""
        return self.n_outer if self.n_outer > 1 else len(self.is_state)

    @property
    def parts_add_up(self) -> bool:
        """To the whole density. They do not where several components take each inner state together."""
        return self.n_outer > 1 or self.is_state.shape[1] <= 2

    @cached_property
    def scalars(self) -> list[tuple[Variable, int]]:
        """Each value of each variable with one element."""
        single = (variable for variable, table in self.tables.items() if table.shape[2] == 1)
        return [(variable, value) for variable in single for value in np.unique(self.tables[variable]).tolist()]

    def split(self, statistics: Array) -> Statistics:
        return Statistics(*np.split(statistics, [len(self.scalars), -2], axis=-1))

    def statistics(self, totals: Array) -> Array:
        """From the (point, ...) log densities of the states, to the joined `Statistics` given each point."""
        totals = totals.reshape(len(totals), *self.shape)
        inner = np.logaddexp.reduce(totals, 2, keepdims=True)
        outer = inner.sum(3, keepdims=True)
        shares = np.nan_to_num(np.exp(totals - inner + outer - np.logaddexp.reduce(outer, 1, keepdims=True)))
        columns, ends = [], np.zeros((len(totals), 2))
        for variable, table in self.tables.items():
            (low, high, support), is_scalar = self.windows[variable], table.shape[2] == 1
            if is_scalar or (low > support.low).any() or (high < support.high).any():
                own = shares[..., self.component_of[variable]].reshape(len(totals), -1)
                for step in (0, 1):
                    at_end = ((table == low + step) & (low > support.low)) | (
                        (table == high - step) & (high < support.high)
                    )
                    ends[:, step] += own @ at_end.ravel()
                if is_scalar:
                    order = np.argsort(table.ravel(), kind="stable")
                    columns.append(np.add.reduceat(own[:, order], np.unique(table.ravel()[order], True)[1], 1))
        parts = shares[..., -1].sum(2) if self.n_outer > 1 else shares[:, 0, :, :-1].mean(2)
        return np.hstack([*columns, parts, ends])


def plan_states(
    terms: Sequence[Variable], windows: Mapping[Variable, Window], values: Mapping[Variable, Any]
) -> States:
    """The split into outer and inner variables that needs the fewest states. `values` are as for `components`."""
    sizes = {variable: window.high - window.low + 1 for variable, window in windows.items()}
    by_size = sorted(sizes, key=lambda variable: np.log(sizes[variable]).sum())
    plans, log_outer = [], 0.0
    for n_outer, variable in enumerate(by_size):
        inner = by_size[n_outer:]
        ends = np.cumsum([0, *(sizes[v].size for v in inner)])
        labels = {v: np.arange(*ends[i : i + 2]).reshape(np.shape(values[v])) for i, v in enumerate(inner)}
        of_element, of_terms = components(terms, labels, values)
        log_inner = np.bincount(of_element, np.log(np.concatenate([sizes[v] for v in inner]))).max()
        plans.append((round(log_outer + log_inner, 9), -n_outer, of_element, of_terms))
        if (log_outer := log_outer + np.log(sizes[variable]).sum()) > np.log(MAX_STATES):
            break
    log_states, minus_n_outer, of_element, of_terms = min(plans, key=lambda plan: plan[:2])
    _check_size(log_states, sum(map(len, of_terms)), by_size)
    outer, inner = by_size[:-minus_n_outer], by_size[-minus_n_outer:]
    outer_digits, _ = _digits([sizes[v] for v in outer], np.zeros(sum(sizes[v].size for v in outer), int))
    inner_digits, counts = _digits([sizes[v] for v in inner], of_element)
    shape, last = (len(outer_digits[0]) if outer else 1, int(counts.max())), len(counts)
    digits = [*(d[:, None] for d in outer_digits), *(d[None] for d in inner_digits)]
    owners = [*(np.full(sizes[v].size, last) for v in outer), *_split(of_element, [sizes[v] for v in inner])]
    return States(
        windows,
        {
            v: np.broadcast_to(windows[v].low.astype(int) + d, (*shape, sizes[v].size))
            for v, d in zip(by_size, digits, strict=True)
        },
        dict(zip(by_size, owners, strict=True)),
        [np.where(own == NONE, last, own) for own in of_terms],
        np.arange(shape[1])[:, None] < np.append(counts, 1),
        shape[0],
    )


def _check_size(log_states: float, n_terms: int, variables: Sequence[Variable]) -> None:
    limit = min(MAX_STATES, max(MAX_TERMS // n_terms, 2))
    if log_states > np.log(limit) + 1e-6:
        raise BridgeError(
            f"The discrete {[variable.name for variable in variables]} have about 10^{log_states / np.log(10):.1f} "
            f"states that must be summed together, and the limit for this model is {limit:,}. Write the model without "
            "them, as with a pm.NormalMixture prior for each coefficient in place of its indicator."
        )


def _digits(sizes: Sequence[Array], component: Array) -> tuple[list[Array], Array]:
    """For each variable, (state, element) offsets that count through each component's states; and their numbers."""
    bases = np.concatenate([np.zeros(0), *sizes]).astype(int)
    strides, counts = np.empty(len(bases), int), np.ones(component.max(initial=0) + 1, int)
    for element, own in enumerate(component):
        strides[element], counts[own] = counts[own], counts[own] * bases[element]
    return _split(np.arange(counts.max())[:, None] // strides % bases, sizes), counts


def _split(joined: Array, parts: Sequence[Array]) -> list[Array]:
    return np.split(joined, np.cumsum([part.size for part in parts]), axis=-1)[:-1] if parts else []
