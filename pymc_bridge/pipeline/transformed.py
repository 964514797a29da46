"""Observed variables that hold a transform of the data."""

import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from scipy import special

from pymc_bridge.core.density import Array

# For each way to transform y: the way back, and log |d(transformed) / dy| at the transformed value.
SCALES: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "log": (np.exp, np.negative),
    "log1p": (np.expm1, np.negative),
    "log10": (lambda v: 10.0**v, lambda v: -v * np.log(10) - np.log(np.log(10))),
    "sqrt": (np.square, lambda v: -np.log(2 * v)),
    "logit": (special.expit, lambda v: -special.log_expit(v) - special.log_expit(-v)),
}


def untransformed_name(name: str, scale: str) -> str:
    """Bambi names a response as the formula writes it, such as `log(y)` or `np.log(y)`."""
    call = re.fullmatch(rf"(?:\w+\.)*{re.escape(str(scale))}\((.+)\)", name)
    return call[1] if call else name


def resolve_names(transformed: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    """With `log(y)` in place of `y`, wherever the former is among the names and is declared as a log."""
    names = list(names)
    resolved: dict[str, str] = {}
    for key, scale in transformed.items():
        calls = [name for name in names if name != key and untransformed_name(name, scale) == key]
        resolved |= dict.fromkeys(calls or [key], scale)
    return resolved
