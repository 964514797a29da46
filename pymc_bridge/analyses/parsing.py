"""Reads the text of a hypothesis. Python's parser gives its tree, and nothing in it is executed."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from pymc_bridge.errors import BridgeError
from pymc_bridge.model.pins import Pin, pin
from pymc_bridge.model.restriction import read_restriction, variable_named
from pymc_bridge.model.snapshot import Array
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.target import Constraint

MAX_LENGTH = 2000
SPELLINGS = {
    "[\u2212\u2013]": "-",
    "\u2264": "<=",
    "\u2265": ">=",
    r"\^": "**",
    "&+": " and ",
    "(?<![<>=!])=(?!=)": "==",
}
REFERENCE = re.compile(r"(?:`(?P<quoted>[^`]+)`|(?<![\w.])(?P<plain>[^\W\d][\w.]*))(?:\s*\[(?P<index>[^\]]*)\])?")
FUNCTIONS = {"abs": np.abs, "exp": np.exp, "log": np.log, "sqrt": np.sqrt}
ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
ORDERS = {ast.Lt: np.less, ast.LtE: np.less, ast.Gt: np.greater, ast.GtE: np.greater}
OPPOSITES: dict[type, type[ast.cmpop]] = {ast.Lt: ast.Gt, ast.LtE: ast.Gt, ast.Gt: ast.Lt, ast.GtE: ast.Lt}


@dataclass(frozen=True)
class Reference:
    """A variable, with an index into it; or with the contrasts of a factor's level that has no column."""

    name: str
    index: tuple[int | slice, ...] = ()
    contrasts: Array | None = None

    def value(self, values: Mapping[str, Any]) -> Any:
        whole = values[self.name]
        return whole[self.index] if self.contrasts is None else (whole * self.contrasts[:, None]).sum(0)


@dataclass(frozen=True)
class Hypothesis:
    text: str
    constraint: Constraint
    order: tuple[str, int] | None  # if it only orders the levels of one variable: that, and their number
    words: str
    # If it is about one number: the label of that, and its value from the named variables.
    quantity: tuple[str, Callable[[Mapping[str, Any]], Any]] | None


def parse(text: str, problem: Problem) -> Hypothesis:
    try:
        return _Parser(text, problem).hypothesis()
    except BridgeError as error:
        raise BridgeError(f"In the hypothesis {text!r}: {error}") from None


class _Parser:
    def __init__(self, text: str, problem: Problem) -> None:
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise BridgeError(f"it must be a text of at most {MAX_LENGTH} characters, such as 'slope > 0'.")
        self.text, self.problem = text, problem
        self.references: dict[str, Reference] = {}
        self.written: dict[str, str] = {}

    def hypothesis(self) -> Hypothesis:
        code = REFERENCE.sub(self._placeholder, self.text)
        code = reduce(lambda code, pair: re.sub(pair[0], pair[1], code), SPELLINGS.items(), " ".join(code.split()))
        try:
            tree = ast.parse(code.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._unreadable() from None
        claims = list(self._claims(tree))
        pins = [self._pin(left, right) for left, op, right in claims if isinstance(op, ast.Eq)]
        orders = [claim for claim in claims if not isinstance(claim[1], ast.Eq)]

        def holds(values: Mapping[str, Any]) -> Any:
            tests = (ORDERS[type(op)](self._value(a, values), self._value(b, values)) for a, op, b in orders)
            return reduce(operator.and_, (test.all(tuple(range(test.ndim - 1))) for test in tests))

        problem, sample = self.problem, self.problem.sample
        restriction = (
            read_restriction(holds, problem.snapshot, sample.layout, sample.rows, problem.bambi) if orders else None
        )
        return Hypothesis(
            self.text,
            Constraint(self._consistent(pins), restriction),
            None if pins else self._order(orders),
            " and ".join(map(self._words, claims)),
            self._quantity(claims),
        )

    def _unreadable(self) -> BridgeError:
        return BridgeError(
            "it cannot be read. Join comparisons such as 'a = 0', 'a - b > 0' or 'abs(a) < 0.1' with 'and', "
            "and put a name that is no identifier in backticks, as in '`a:b` = 0'."
        )

    def _placeholder(self, match: re.Match[str]) -> str:
        is_call = match.string[match.end() :].lstrip().startswith("(")
        if (word := match["plain"]) and (word.lower() in ("and", "or", "not") or is_call):
            return match[0].lower() if word.lower() in ("and", "or", "not", *FUNCTIONS) else "?"
        self.references[key := f"v{len(self.references)}"] = self._reference(match["quoted"] or word, match["index"])
        self.written[key] = (match["quoted"] or word) + (f"[{match['index'].strip()}]" if match["index"] else "")
        return f" {key} "

    def _written(self, node: ast.expr) -> str:
        return re.sub(r"\bv\d+\b", lambda key: self.written.get(key[0], key[0]), ast.unparse(node))

    def _words(self, claim: tuple[ast.expr, ast.cmpop, ast.expr]) -> str:
        left, op, right = claim
        if self._value(left, None) is not None:  # the variable comes first
            left, op, right = right, OPPOSITES.get(type(op), ast.Eq)(), left
        if getattr(getattr(left, "func", None), "id", "") == "abs" and ORDERS.get(type(op)) is np.less:
            return f"{self._written(left.args[0])} lies within {self._written(right)} of zero"  # type: ignore[attr-defined]
        verb = "is" if isinstance(op, ast.Eq) else "is less than" if ORDERS[type(op)] is np.less else "is greater than"
        return f"{self._written(left)} {verb} {self._written(right)}"

    def _quantity(
        self, claims: Sequence[tuple[ast.expr, ast.cmpop, ast.expr]]
    ) -> tuple[str, Callable[[Mapping[str, Any]], Any]] | None:
        sides = {self._written(s): s for a, _, b in claims for s in (a, b) if self._value(s, None) is None}
        if len(set(self.written.values())) == 1:
            node: ast.expr = ast.Name(min(self.written))
        elif len(sides) == 1:
            (node,) = sides.values()
            node = node.args[0] if isinstance(node, ast.Call) and self._written(node).startswith("abs(") else node
        elif len(claims) == 1:
            node = ast.BinOp(claims[0][0], ast.Sub(), claims[0][2])
        else:
            return None
        return self._written(node), lambda values: self._value(node, values)

    def _reference(self, name: str, index: str | None) -> Reference:
        snapshot = self.problem.snapshot
        shape = snapshot.shape_of(variable_named(name, snapshot))
        if index is None:
            return Reference(name)
        dims, levels = snapshot.model.named_vars_to_dims.get(name) or [None] * len(shape), self.problem.bambi.levels
        labels = [[str(label) for label in snapshot.model.coords.get(dim) or ()] for dim in dims]
        # Bambi labels the columns of an interaction with commas.
        keys = [key.strip().strip("'\"") for key in ([index] if len(shape) == 1 else index.split(","))]
        if len(keys) > len(shape):
            raise BridgeError(f"{name!r} has {len(shape)} dimension(s), and so no element [{index}].")
        if keys[0] not in labels[0] and keys[0] in levels.get(name, ()):
            return Reference(name, contrasts=levels[name][keys[0]])
        return Reference(name, tuple(map(_position, keys, labels, shape, [name] * len(keys))))

    def _claims(self, node: ast.expr) -> Iterator[tuple[ast.expr, ast.cmpop, ast.expr]]:
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            for part in node.values:
                yield from self._claims(part)
        elif isinstance(node, ast.Compare) and all(isinstance(op, (ast.Eq, *ORDERS)) for op in node.ops):
            sides = [node.left, *node.comparators]
            if all(isinstance(op, ast.Eq) for op in node.ops):  # a = b = 0
                yield from ((side, node.ops[0], sides[-1]) for side in sides[:-1])
            else:
                yield from zip(sides, node.ops, sides[1:], strict=False)
        else:
            raise self._unreadable()

    def _value(self, node: ast.expr, values: Mapping[str, Any] | None) -> Any:
        """Without `values`, None for anything but a number."""
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            return np.float64(str(node.value))
        if isinstance(node, ast.Name) and node.id in self.references:
            return None if values is None else self.references[node.id].value(values)
        if isinstance(node, ast.BinOp | ast.UnaryOp) and type(node.op) in ARITHMETIC:
            function, parts = (
                ARITHMETIC[type(node.op)],
                [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand],
            )
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in FUNCTIONS and len(node.args) == 1:
            function, parts = FUNCTIONS[node.func.id], node.args  # type: ignore[attr-defined]
        else:
            raise self._unreadable()
        arguments = [self._value(part, values) for part in parts]
        return None if any(argument is None for argument in arguments) else function(*arguments)

    def _pin(self, left: ast.expr, right: ast.expr) -> Pin:
        left, right = (right, left) if self._value(left, None) is not None else (left, right)
        reference, value, problem = self.references.get(getattr(left, "id", "")), self._value(right, None), self.problem
        slopes = problem.bambi.centring.get(reference.name, {}) if reference else {}
        is_contrast = any(np.abs(means).max() > 1e-12 for means in slopes.values())
        if (
            reference is None
            or reference.contrasts is not None
            or is_contrast
            or value is None
            or not np.isfinite(value)
        ):
            raise BridgeError(
                "an equality must set one free variable to a number, since many models make a contrast equal to one. "
                "Make the contrast a parameter of the model, or test an interval, as in 'abs(a - b) < 0.1'."
            )
        variable = problem.snapshot.model[reference.name]
        elements = np.zeros(problem.snapshot.shape_of(variable), bool)
        elements[reference.index] = True
        return pin(variable, elements, float(value), problem.snapshot, problem.sample)

    def _consistent(self, pins: Sequence[Pin]) -> Sequence[Pin]:
        for a, b in combinations(pins, 2):
            if a.rv is b.rv and a.value != b.value and (a.elements & b.elements).any():
                raise BridgeError(f"{a.rv.name!r} is set to two values. Keep one.")
        return pins

    def _order(self, claims: Sequence[tuple[ast.expr, ast.cmpop, ast.expr]]) -> tuple[str, int] | None:
        """A Bambi factor's reference level may be written as 0."""
        names = {reference.name for reference in self.references.values()}
        sides = [side for a, op, b in claims for side in (a, b)[:: 1 if ORDERS[type(op)] is np.less else -1]]
        levels = [repr(self.references.get(getattr(side, "id", ""), self._value(side, None))) for side in sides]
        allowed = {repr(r) for r in self.references.values() if r.index or r.contrasts is not None}
        allowed |= {repr(np.float64(0))} if names <= set(self.problem.bambi.levels) and len(allowed) > 1 else set()
        is_chain = levels[1:-1:2] == levels[2::2] or levels[0:-2:2] == levels[3::2]
        return (min(names), len(claims) + 1) if len(names) == 1 and is_chain and set(levels) <= allowed else None


def _position(key: str, labels: Sequence[str], length: int, name: str) -> int | slice:
    """A label comes before a position."""
    plain = ["".join(label.split()) for label in labels]
    if (bare := "".join(key.split()).replace("\u2212", "-")) in plain:
        return labels.index(key) if key in labels else plain.index(bare)
    if bare == ":":
        return slice(None)
    if re.fullmatch(r"-?\d+", bare) and -length <= int(bare) < length:
        return int(bare)
    raise BridgeError(
        f"{name!r} has no element {key!r}. Use a position below {length}, or one of the labels {labels[:12]}."
    )
