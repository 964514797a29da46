"""What a name in a hypothesis refers to: a variable, or its elements by label or position."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pymc_bridge.errors import BridgeError
from pymc_bridge.model.restriction import variable_named
from pymc_bridge.model.snapshot import Array
from pymc_bridge.pipeline.problem import Problem


@dataclass(frozen=True)
class Reference:
    """A variable, with an index into it; or with the contrasts of a factor's level that has no column."""

    name: str
    index: tuple[int | slice, ...] = ()
    contrasts: Array | None = None

    def value(self, values: Mapping[str, Any]) -> Any:
        whole = values[self.name]
        return whole[self.index] if self.contrasts is None else (whole * self.contrasts[:, None]).sum(0)


def reference_to(name: str, index: str | None, problem: Problem) -> Reference:
    snapshot = problem.snapshot
    shape = snapshot.shape_of(variable_named(name, snapshot))
    if index is None:
        return Reference(name)
    dims, levels = snapshot.model.named_vars_to_dims.get(name) or [None] * len(shape), problem.bambi.levels
    labels = [[str(label) for label in snapshot.model.coords.get(dim) or ()] for dim in dims]
    # Bambi labels the columns of an interaction with commas.
    keys = [key.strip().strip("'\"") for key in ([index] if len(shape) == 1 else index.split(","))]
    if len(keys) > len(shape):
        raise BridgeError(f"{name!r} has {len(shape)} dimension(s), and so no element [{index}].")
    if keys[0] not in labels[0] and keys[0] in levels.get(name, ()):
        return Reference(name, contrasts=levels[name][keys[0]])
    return Reference(name, tuple(map(_position, keys, labels, shape, [name] * len(keys))))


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
