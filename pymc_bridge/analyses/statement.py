"""The text of a hypothesis as a list of comparisons. Python's parser reads it, and nothing in it is executed."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np

from pymc_bridge.analyses.references import Reference, reference_to
from pymc_bridge.errors import BridgeError
from pymc_bridge.pipeline.problem import Problem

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

Claim = tuple[ast.expr, ast.cmpop, ast.expr]


class Statement:
    def __init__(self, text: str, problem: Problem) -> None:
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise BridgeError(f"it must be a text of at most {MAX_LENGTH} characters, such as 'slope > 0'.")
        self.problem = problem
        self.references: dict[str, Reference] = {}  # by the placeholder that stands for each in the claims
        self.labels: dict[str, str] = {}
        code = REFERENCE.sub(self._placeholder, text)
        code = reduce(lambda code, pair: re.sub(pair[0], pair[1], code), SPELLINGS.items(), " ".join(code.split()))
        try:
            tree = ast.parse(code.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._unreadable() from None
        self.claims = list(self._claims(tree))

    @property
    def words(self) -> str:
        return " and ".join(map(self._words, self.claims))

    def reference(self, node: ast.expr) -> Reference | None:
        return self.references.get(getattr(node, "id", ""))

    def value(self, node: ast.expr, values: Mapping[str, Any] | None) -> Any:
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
        arguments = [self.value(part, values) for part in parts]
        return None if any(argument is None for argument in arguments) else function(*arguments)

    def written(self, node: ast.expr) -> str:
        return re.sub(r"\bv\d+\b", lambda key: self.labels.get(key[0], key[0]), ast.unparse(node))

    def _placeholder(self, match: re.Match[str]) -> str:
        is_call = match.string[match.end() :].lstrip().startswith("(")
        if (word := match["plain"]) and (word.lower() in ("and", "or", "not") or is_call):
            return match[0].lower() if word.lower() in ("and", "or", "not", *FUNCTIONS) else "?"
        self.references[key := f"v{len(self.references)}"] = reference_to(
            match["quoted"] or word, match["index"], self.problem
        )
        self.labels[key] = (match["quoted"] or word) + (f"[{match['index'].strip()}]" if match["index"] else "")
        return f" {key} "

    def _claims(self, node: ast.expr) -> Iterator[Claim]:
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

    def _words(self, claim: Claim) -> str:
        left, op, right = claim
        if self.value(left, None) is not None:  # the variable comes first
            left, op, right = right, OPPOSITES.get(type(op), ast.Eq)(), left
        if getattr(getattr(left, "func", None), "id", "") == "abs" and ORDERS.get(type(op)) is np.less:
            return f"{self.written(left.args[0])} lies within {self.written(right)} of zero"  # type: ignore[attr-defined]
        verb = "is" if isinstance(op, ast.Eq) else "is less than" if ORDERS[type(op)] is np.less else "is greater than"
        return f"{self.written(left)} {verb} {self.written(right)}"

    def _unreadable(self) -> BridgeError:
        return BridgeError(
            "it cannot be read. Join comparisons such as 'a = 0', 'a - b > 0' or 'abs(a) < 0.1' with 'and', "
            "and put a name that is no identifier in backticks, as in '`a:b` = 0'."
        )
