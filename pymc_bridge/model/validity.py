"""The conditions under which each distribution's parameters are valid. One that can fail cuts the parents' prior."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import Variable, clone_replace
from pytensor.graph.traversal import ancestors, toposort

from pymc_bridge.model.compiled import DOMAIN_ERRORS
from pymc_bridge.model.discrete.supports import supports
from pymc_bridge.model.layout import Layout
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.proofs import is_proved
from pymc_bridge.model.ranges import Range, op_name, ranges
from pymc_bridge.model.snapshot import Array, Snapshot, descendants

CONJUNCTIONS = {"All", "MakeVector", "AND", "DimShuffle", "ScalarFromTensor"}
DISJUNCTIONS = {"Any", "OR", "DimShuffle"}
# Only these can put prior mass on the very bound of a valid range.
FLAT_OPS = {"Maximum", "Minimum", "ScalarMaximum", "ScalarMinimum", "Clip", "Floor", "Ceil", "RoundHalfToEven"}
ROUNDING, MATRIX_ROUNDING = 1e-14, 1e-9


@dataclass(frozen=True, eq=False)
class Condition:
    """What the parameters of one factor must satisfy, where that is not proved for all values of the parents."""

    factor: Variable
    parents: Sequence[Variable]
    holds: Variable  # of the parents' unconstrained values
    is_strict: bool  # whether a parameter that lies on its bound is invalid

    @property
    def log_indicator(self) -> Variable:
        with compiler_lock():
            return pt.switch(self.holds, np.float64(0), -np.inf)

    def failure_test(self, snapshot: Snapshot, layout: Layout) -> Callable[[Array], bool]:
        """For one point. Overflow and underflow are no failure: they say nothing about the model as written."""
        function = snapshot.interpreted([snapshot.model.rvs_to_values[rv] for rv in self.parents], [self.holds])
        # A kernel's far entries underflow as a matter of course, and a parameter on its bound divides by zero.
        has_kernel = any(op_name(node) == "Cholesky" for node in toposort([self.holds]))
        errors = dict.fromkeys(["over", *["under"] * (not has_kernel), *["divide"] * (not self.is_strict)], "raise")

        def fails(x: Array) -> bool:
            try:
                return not function(*map(layout.split(x).get, self.parents), **errors)[0]
            except DOMAIN_ERRORS as error:
                return not isinstance(error, FloatingPointError)

        return fails


@compiler_lock()
def unproved_conditions(snapshot: Snapshot, factors: Sequence[Variable]) -> list[Condition]:
    known = ranges([snapshot.log_factors[factor] for factor in factors], snapshot, supports(snapshot))
    return [condition for factor in factors if (condition := _unproved_condition(factor, snapshot, known))]


def _unproved_condition(factor: Variable, snapshot: Snapshot, known: Mapping[Variable, Range]) -> Condition | None:
    model, graph = snapshot.model, snapshot.log_factors[factor]
    values, own = {model.rvs_to_values[rv]: rv for rv in model.free_RVs}, model.rvs_to_values.get(factor)
    is_parent = own is not None and own in ancestors(factor.owner.inputs, blockers=model.basic_RVs)
    of_parents = descendants(list(values), [graph]) - (set() if is_parent else descendants([own], [graph]))
    computed = of_parents & known.keys()
    is_strict = any(v.owner and op_name(v.owner) in FLAT_OPS for v in computed)
    nodes = list(toposort([graph]))
    checks = [check for node in nodes if isinstance(node.op, CheckParameterValue) for check in node.inputs[1:]]
    # A density that a user wrote may check its parameters with a switch to minus infinity.
    is_written = own is not None and not is_proved(factor, model)
    guards = [node.inputs for node in nodes if is_written and op_name(node) == "Switch"]
    checks += [test for test, _, otherwise in guards if known[otherwise].high == -np.inf]
    parts = (part for check in checks for part in conjuncts(check))
    open_ = [part for part in parts if part in computed and not _always_holds(part, known, is_strict)]
    failures = [test for test, then, _ in guards if known[then].high == -np.inf]
    parts = (part for failure in failures for part in _split(failure, DISJUNCTIONS))
    open_ += [pt.eq(part, 0) for part in parts if part in computed and known[part].high > 0]
    if own is not None and not all(known[variable].defined for variable in computed):
        random = [p for p in factor.owner.inputs if _is_float(p) and snapshot.free_parents([p])]
        plain = [p for p in random if not snapshot.has_own_randomness(p)]
        open_ += [~pt.isnan(p) for p in model.replace_rvs_by_values(plain)] if plain else []
    if not open_:
        return None
    holds, read = (
        pt.all([(part if is_strict else _within_rounding(part)).all() for part in open_]),
        set(ancestors(open_)),
    )
    return Condition(factor, [rv for value, rv in values.items() if value in read], holds, is_strict)


def _always_holds(condition: Variable, known: Mapping[Variable, Range], is_strict: bool) -> bool:
    sides = _larger_and_smaller(condition)
    touches = bool(sides) and not is_strict and known[sides[0]].low >= known[sides[1]].high
    return known[condition].defined and (known[condition].low == 1 or touches)


def _larger_and_smaller(condition: Variable) -> list[Variable]:
    """Empty if it is no inequality."""
    name = op_name(condition.owner)
    return condition.owner.inputs[:: 1 if name[0] == "G" else -1] if name in ("GT", "GE", "LT", "LE") else []


def _is_float(variable: Variable) -> bool:
    return str(getattr(variable.type, "dtype", "")).startswith("float")


def conjuncts(condition: Variable) -> Iterator[Variable]:
    return _split(condition, CONJUNCTIONS)


def _split(condition: Variable, joining: set[str]) -> Iterator[Variable]:
    if condition.owner is not None and op_name(condition.owner) in joining:
        for part in condition.owner.inputs:
            yield from _split(part, joining)
    else:
        yield condition


def _within_rounding(condition: Variable) -> Variable:
    """A number may round to its bound, and a covariance to a singular matrix."""
    matrices = [node.inputs[0] for node in toposort([condition]) if op_name(node) == "Cholesky"]
    if matrices:
        padded = {m: m * (1 + MATRIX_ROUNDING * pt.eye(m.shape[-1])) for m in matrices}
        condition = clone_replace(
            condition, {m: m.type.filter_variable(new.astype(m.dtype)) for m, new in padded.items()}
        )
    sides = _larger_and_smaller(condition)
    # PyTensor takes the diagonal of a Cholesky factor to be positive, although it may be NaN.
    return (sides[0] >= sides[1] - np.float64(ROUNDING)) & ~pt.isnan(sides[0]) if sides else condition
