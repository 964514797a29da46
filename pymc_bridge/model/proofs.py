"""Proves from its graph that a distribution integrates to one."""

from collections.abc import Iterable
from typing import Any

from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.random.type import RandomType

from pymc_bridge._compat import Model
from pymc_bridge.model.families import DISTRIBUTION, NORMALISED, family, is_foreign, own_graph
from pymc_bridge.model.ranges import op_name
from pymc_bridge.model.snapshot import descendants
from pymc_bridge.model.transforms import default_transform

# `constants.py` supplies what these lack, unless they are part of another distribution.
CORRECTED = {"CAR", "ICAR", "LKJCholeskyCov"}
INVERTIBLE = {
    *("Add", "Sub", "Mul", "TrueDiv", "Neg", "Exp", "Sigmoid", "CumOp"),
    *("DimShuffle", "Join", "Subtensor", "IncSubtensor", "SpecifyShape", "Shape"),
}


def is_proved(rv: Variable, model: Model) -> bool:
    """Whether a density integrates to one for all valid parameters, once any known constant is added."""
    nested = [v for v in own_graph(rv, model) if v is not rv]
    if family(rv) == "LKJCholeskyCov":  # standard deviations cannot be negative, whatever `sd_dist` says
        positive = getattr(default_transform(rv.owner.inputs[-1]), "name", None) in ("log", "logodds")
        return positive and _are_normalised(nested, of_prior=True)
    corrected = family(rv) in CORRECTED and not is_foreign(rv.owner.op)
    return _are_normalised(nested if corrected else [rv, *nested], of_prior=rv not in model.observed_RVs)


def _are_normalised(variables: Iterable[Variable], of_prior: bool) -> bool:
    for variable in variables:
        op = variable.owner.op
        if isinstance(op, Scan) or (isinstance(op, SymbolicRandomVariable) and _is_derived(op)):
            inner = [v for v in ancestors(op.inner_outputs) if v.owner is not None]
            if not _are_normalised(inner, of_prior) or (of_prior and not _is_invertible(op)):
                return False
        elif isinstance(op, DISTRIBUTION) and (is_foreign(op) or family(variable) not in NORMALISED):
            return False
    return True


def _is_derived(op: SymbolicRandomVariable) -> bool:
    """Whether PyMC derives the density from a `CustomDist`'s graph."""
    return type(op).__name__.startswith("CustomDist") and op.inline_logprob


def _is_invertible(op: Any) -> bool:
    """Whether an inner graph does no more to its draws than shift, scale, join and index them."""
    draws = [v for v in ancestors(op.inner_outputs) if isinstance(v.type, RandomType)]
    nodes = (v.owner for v in descendants(draws, op.inner_outputs) if v.owner is not None)
    return all(isinstance(node.op, DISTRIBUTION | Scan) or op_name(node) in INVERTIBLE for node in nodes)
