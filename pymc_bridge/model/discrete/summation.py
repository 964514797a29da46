"""Log factors with the discrete variables summed out, as graphs of the continuous ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.gradient import disconnected_grad
from pytensor.graph import Variable, clone_replace, vectorize_graph
from pytensor.graph.traversal import toposort

from pymc_bridge.model.discrete.states import States, plan_states
from pymc_bridge.model.discrete.supports import is_discrete, supports, window
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.precision import widened
from pymc_bridge.model.snapshot import Array, Snapshot, descendants
from pymc_bridge.model.trace import Sample
from pymc_bridge.model.validity import conjuncts


@dataclass(frozen=True)
class Summation:
    states: States
    untouched: Mapping[Variable, Variable]  # the log factors that no discrete variable enters
    totals: Variable  # the log density of each state, shaped as `states.shape`

    @compiler_lock()
    def log_factors(self, part: Variable | None = None) -> dict[Variable, Variable]:
        """A `part` that is not negative keeps that one of the `states.n_parts` alone."""
        totals, (n_outer, n_inner, _) = self.totals, self.states.shape
        if part is not None:
            counts = self.states.is_state.sum(0)
            inner = pt.eq(np.arange(n_inner)[:, None], part % counts)
            kept = pt.eq(np.arange(n_outer), part)[:, None, None] if n_outer > 1 else inner
            totals = pt.switch(kept | (part < 0), totals, -np.inf)
        summed = _log_sum_exp(totals, 1)
        return {**self.untouched, self.totals: summed[0] if n_outer == 1 else _log_sum_exp(summed.sum(1), 0)}


@compiler_lock()
def sum_out(
    snapshot: Snapshot, factors: Mapping[Variable, Variable], joint: Sample, reach: float, keep: Sequence[Variable] = ()
) -> Summation | None:
    """`joint` has the draws of all variables in the factors. None if none is discrete."""
    value_of, bounds = snapshot.model.rvs_to_values, supports(snapshot)
    windows = {
        value_of[rv]: window(bounds[value_of[rv]], joint.constrained[rv], reach)
        for rv in filter(is_discrete, joint.layout.shapes)
    }
    if not windows:
        return None
    reached = descendants(list(windows), list(factors.values()))
    touched = [graph for graph in factors.values() if graph in reached]
    terms = _checks_as_terms(snapshot.freeze(widened(touched), keep))
    point = {value_of[rv]: x for rv, x in joint.layout.split(joint.rows[0]).items()}
    values = _intermediate_values(terms, list(windows), point, snapshot)
    states = plan_states(terms, windows, values)
    (n_outer, n_inner, n_components), tables = states.shape, {}
    for value, table in states.tables.items():
        tables[value] = pt.constant(table.reshape(n_outer * n_inner, *point[value].shape).astype(value.dtype))
    totals = pt.constant(np.tile(np.where(states.is_state, 0, -np.inf), (n_outer, 1)))
    for term, owners in zip(_at_all_states(terms, tables, point, snapshot), states.component_of_terms, strict=True):
        totals = _added(totals, term.reshape((n_outer * n_inner, len(owners))), owners, n_components)
    totals = pt.switch(pt.isnan(totals), -np.inf, totals).reshape(states.shape)
    return Summation(states, {key: graph for key, graph in factors.items() if graph not in reached}, totals)


def _checks_as_terms(graphs: Sequence[Variable]) -> list[Variable]:
    """PyMC checks all elements of a parameter at once, which would link them."""
    copies: dict[Variable, Variable] = {}
    conditions = []
    for node in toposort(graphs):
        inputs = [copies.get(variable, variable) for variable in node.inputs]
        if isinstance(node.op, CheckParameterValue):
            copies[node.outputs[0]] = inputs[0]
            conditions += [part for condition in inputs[1:] for part in conjuncts(condition)]
        elif inputs != node.inputs:
            copies |= zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True)
    return [*(copies.get(g, g) for g in graphs), *(pt.switch(part, np.float64(0), -np.inf) for part in conditions)]


def _intermediate_values(
    terms: Sequence[Variable], discrete: Sequence[Variable], point: Mapping[Variable, Array], snapshot: Snapshot
) -> dict[Variable, Array]:
    reached = descendants(discrete, terms)
    nodes = [node for node in toposort(terms) if node.outputs[0] in reached]
    wanted = list(dict.fromkeys([*discrete, *terms, *(v for node in nodes for v in (*node.inputs, *node.outputs))]))
    computed = [variable for variable in wanted if variable.owner is not None or variable in point]
    found = dict(zip(computed, snapshot.interpreted(list(point), computed)(*point.values()), strict=True))
    return {variable: found[variable] if variable in found else _data(variable) for variable in wanted}


def _at_all_states(
    terms: Sequence[Variable], tables: Mapping[Variable, Variable], point: Mapping[Variable, Array], snapshot: Snapshot
) -> list[Variable]:
    """Each term with a leading axis over the states."""
    n_states, reached = len(next(iter(tables.values())).data), descendants(list(tables), terms)
    varying = [term for term in terms if term in reached]
    try:
        batched = vectorize_graph(varying, dict(tables))
        snapshot.interpreted(list(point), batched)(*point.values())
    except Exception:  # an array whose length depends on the state, or an op that takes no batch
        batched = pytensor.scan(
            lambda *row: clone_replace(varying, dict(zip(tables, row, strict=True))),
            sequences=list(tables.values()),
            return_updates=False,
        )
        batched = batched if isinstance(batched, list) else [batched]
    found = dict(zip(varying, batched, strict=True))
    return [found[term] if term in found else pt.broadcast_to(term, (n_states, *term.shape)) for term in terms]


def _added(totals: Variable, terms: Variable, owners: Array, n_components: int) -> Variable:
    """Add (state, element) terms to the (state, component) totals. The usual layouts avoid a scatter."""
    runs = len(owners) // (n_components - 1)
    if runs and np.array_equal(owners, np.repeat(np.arange(n_components - 1), runs)):
        return totals[:, :-1].inc(terms.reshape((-1, n_components - 1, runs)).sum(2))
    return totals.T[owners].inc(terms.T).T


def _log_sum_exp(terms: Variable, axis: int) -> Variable:
    peak = terms.max(axis, keepdims=True)
    peak = disconnected_grad(pt.switch(pt.isinf(peak), 0, peak))
    return pt.log(pt.exp(terms - peak).sum(axis)) + peak.squeeze(axis)


def _data(variable: Variable) -> Array:
    return variable.get_value() if isinstance(variable, SharedVariable) else variable.data
