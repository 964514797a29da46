"""The values that a discrete variable can take, and those over which it is summed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.model.families import family, parameters
from pymc_bridge.model.ranges import POSITIVE, UNIT, Range, ranges
from pymc_bridge.model.snapshot import Array, Snapshot

FIXED = {
    "Bernoulli": UNIT,
    "Geometric": Range(1),
    **dict.fromkeys(["Poisson", "NegBinomial", "DiscreteWeibull", "HyperGeometric"], POSITIVE),
}
# The first parameter of these is the number of trials.
OF_TRIALS = {"Binomial", "BetaBinomial", "Multinomial", "DirichletMultinomial"}
# A support is summed whole up to this many values: for one element, and for each of several.
MAX_WHOLE_SCALAR, MAX_WHOLE = 4096, 64
MIN_MARGIN = 4


class Window(NamedTuple):
    """The least and the greatest value of each element in the sum."""

    low: Array
    high: Array
    support: Range


def is_discrete(rv: Variable) -> bool:
    return not rv.dtype.startswith("float")


def supports(snapshot: Snapshot) -> dict[Variable, Range]:
    """For the value of each discrete free variable: bounds that hold whatever its parents are."""
    found: dict[Variable, Range] = {}
    for rv in filter(is_discrete, snapshot.model.free_RVs):
        found[snapshot.model.rvs_to_values[rv]] = _support(rv, snapshot, found)
    return found


def _support(rv: Variable, snapshot: Snapshot, of_parents: Mapping[Variable, Range]) -> Range:
    def range_of(parameter: Variable) -> Range:
        (graph,) = snapshot.model.replace_rvs_by_values([parameter + 0])
        return ranges([graph], snapshot, of_parents)[graph]

    name, inputs = family(rv), rv.owner.inputs
    if name in OF_TRIALS:
        return Range(0, np.floor(range_of(parameters(rv)[0]).high))
    if name == "Categorical":
        return Range(0, snapshot.shape_of(parameters(rv)[0])[-1] - 1)
    if name in ("DiscreteUniform", "DiracDelta"):
        return Range(np.floor(range_of(parameters(rv)[0]).low), np.floor(range_of(parameters(rv)[-1]).high))
    if name in ("Mixture", "Hurdle"):
        parts = [_support(part, snapshot, of_parents) for part in inputs if getattr(part, "dtype", "") == rv.dtype]
        return Range(min(part.low for part in parts), max(part.high for part in parts))
    if name == "Truncated":
        *of_base, lower, upper = inputs
        base = _support(rv.owner.op.base_rv_op.make_node(*of_base).default_output(), snapshot, of_parents)
        return Range(max(np.ceil(range_of(lower).low), base.low), min(np.floor(range_of(upper).high), base.high))
    return FIXED.get(name, Range())


def window(support: Range, draws: Array, reach: float) -> Window:
    """The whole support if it is small. Otherwise the range of the draws, and `reach` times as much on each side."""
    low, high = draws.min(0).ravel().astype(float), draws.max(0).ravel().astype(float)
    is_small = support.high - support.low < (MAX_WHOLE_SCALAR if low.size == 1 else MAX_WHOLE)
    margin = np.inf if is_small else np.ceil(reach * np.maximum(high - low, MIN_MARGIN))
    return Window(np.maximum(low - margin, support.low), np.minimum(high + margin, support.high), support)
