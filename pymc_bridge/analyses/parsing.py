"""What a hypothesis means for a model: the values that it fixes, and the region that it keeps."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from pymc_bridge.analyses.statement import ORDERS, Claim, Statement
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.pins import Pin, pin
from pymc_bridge.model.restriction import Restriction, read_restriction
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.target import Constraint

# The label of one number, and its value from the named variables.
Quantity = tuple[str, Callable[[Mapping[str, Any]], Any]]


@dataclass(frozen=True)
class Hypothesis:
    text: str
    constraint: Constraint
    order: tuple[str, int] | None  # if it only orders the levels of one variable: that, and their number
    words: str
    quantity: Quantity | None  # if it is about one number


def parse(text: str, problem: Problem) -> Hypothesis:
    try:
        statement = Statement(text, problem)
        pins = [_pin(statement, left, right) for left, op, right in statement.claims if isinstance(op, ast.Eq)]
        orders = [claim for claim in statement.claims if not isinstance(claim[1], ast.Eq)]
        constraint = Constraint(_consistent(pins), _restriction(statement, orders) if orders else None)
        order = None if pins else _order(statement, orders)
        return Hypothesis(text, constraint, order, statement.words, _quantity(statement))
    except BridgeError as error:
        raise BridgeError(f"In the hypothesis {text!r}: {error}") from None


def _restriction(statement: Statement, orders: Sequence[Claim]) -> Restriction:
    def holds(values: Mapping[str, Any]) -> Any:
        tests = (ORDERS[type(op)](statement.value(a, values), statement.value(b, values)) for a, op, b in orders)
        return reduce(operator.and_, (test.all(tuple(range(test.ndim - 1))) for test in tests))

    problem = statement.problem
    return read_restriction(holds, problem.snapshot, problem.sample.layout, problem.sample.rows, problem.bambi)


def _quantity(statement: Statement) -> Quantity | None:
    claims = statement.claims
    sides = {statement.written(s): s for a, _, b in claims for s in (a, b) if statement.value(s, None) is None}
    if len(set(statement.labels.values())) == 1:
        node: ast.expr = ast.Name(min(statement.labels))
    elif len(sides) == 1:
        (node,) = sides.values()
        node = node.args[0] if isinstance(node, ast.Call) and statement.written(node).startswith("abs(") else node
    elif len(claims) == 1:
        node = ast.BinOp(claims[0][0], ast.Sub(), claims[0][2])
    else:
        return None
    return statement.written(node), lambda values: statement.value(node, values)


def _pin(statement: Statement, left: ast.expr, right: ast.expr) -> Pin:
    left, right = (right, left) if statement.value(left, None) is not None else (left, right)
    reference, value, problem = statement.reference(left), statement.value(right, None), statement.problem
    slopes = problem.bambi.centring.get(reference.name, {}) if reference else {}
    is_contrast = any(np.abs(means).max() > 1e-12 for means in slopes.values())
    if reference is None or reference.contrasts is not None or is_contrast or value is None or not np.isfinite(value):
        raise BridgeError(
            "an equality must set one free variable to a number, since many models make a contrast equal to one. "
            "Make the contrast a parameter of the model, or test an interval, as in 'abs(a - b) < 0.1'."
        )
    variable = problem.snapshot.model[reference.name]
    elements = np.zeros(problem.snapshot.shape_of(variable), bool)
    elements[reference.index] = True
    return pin(variable, elements, float(value), problem.snapshot, problem.sample)


def _consistent(pins: Sequence[Pin]) -> Sequence[Pin]:
    for a, b in combinations(pins, 2):
        if a.rv is b.rv and a.value != b.value and (a.elements & b.elements).any():
            raise BridgeError(f"{a.rv.name!r} is set to two values. Keep one.")
    return pins


def _order(statement: Statement, claims: Sequence[Claim]) -> tuple[str, int] | None:
    """A Bambi factor's reference level may be written as 0."""
    names = {reference.name for reference in statement.references.values()}
    sides = [side for a, op, b in claims for side in (a, b)[:: 1 if ORDERS[type(op)] is np.less else -1]]
    levels = [repr(statement.reference(side) or statement.value(side, None)) for side in sides]
    allowed = {repr(r) for r in statement.references.values() if r.index or r.contrasts is not None}
    allowed |= {repr(np.float64(0))} if names <= set(statement.problem.bambi.levels) and len(allowed) > 1 else set()
    is_chain = levels[1:-1:2] == levels[2::2] or levels[0:-2:2] == levels[3::2]
    return (min(names), len(claims) + 1) if len(names) == 1 and is_chain and set(levels) <= allowed else None
