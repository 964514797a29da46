"""Variables, or elements of them, that a submodel fixes. Their own prior leaves the density."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable

from pymc_bridge.errors import BridgeError
from pymc_bridge.model.layout import unconstrain
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot
from pymc_bridge.model.trace import Sample
from pymc_bridge.model.transforms import transform_names

ELEMENTWISE = {"log", "logodds", "interval", "log_exp_m1", "circular"}
# A value on a bound is taken this far beyond the draws on the unconstrained scale: two billionths of the way there.
BOUND_DEPTH = 20.0


@dataclass(frozen=True, eq=False)
class Pin:
    rv: Variable
    value: float
    elements: Array  # a mask, shaped like the variable on the unconstrained scale
    unconstrained: Array  # of those elements
    towards_bound: Array  # -1 or 1 for each of them that lies on a bound, and otherwise 0

    @property
    def is_whole(self) -> bool:
        return bool(self.elements.all())


@compiler_lock()
def pin(rv: Variable, elements: Array, value: float, snapshot: Snapshot, sample: Sample) -> Pin:
    """`elements` is a mask on the variable's own scale."""
    model, cannot = snapshot.model, f"{rv.name!r} cannot be fixed at {value:g}"
    if rv not in sample.layout.shapes:
        raise BridgeError(
            f"{cannot}: it is computed from other variables, and many models make it so. Fix one of those, "
            f"or test an interval, such as 'abs(`{rv.name}`) < 0.1'."
        )
    draws = sample.layout.split(sample.rows)[rv]
    is_separable = set(transform_names(rv, model)) <= ELEMENTWISE and snapshot.log_factors[rv].ndim == rv.ndim
    if not (elements.all() or is_separable):
        raise BridgeError(
            f"One element of {cannot}: the prior ties it to the others. Fix them all, or test an interval."
        )
    if snapshot.free_parents([snapshot.unconstrained(rv)]) != [rv]:
        raise BridgeError(f"{cannot}: its bounds depend on other variables. Fit that model, and use compare.")
    values = np.where(elements, value, sample.constrained[rv][0])
    moved = unconstrain(snapshot, {rv: values[None]})[rv][0]
    mask = np.ones(moved.shape, bool) if elements.all() else elements
    if np.isnan(moved[mask]).any() or not (is_separable or _is_image(rv, moved, values, snapshot)):
        raise BridgeError(f"{cannot}, which its prior rules out. Fit that model, and use compare.")
    towards = np.where(np.isinf(moved), np.sign(moved), 0)
    near = np.where(towards, np.median(draws, 0) + BOUND_DEPTH * towards, moved)
    return Pin(rv, value, mask, near[mask], towards[mask])


def _is_image(rv: Variable, moved: Array, values: Array, snapshot: Snapshot) -> bool:
    transform = snapshot.model.rvs_to_transforms[rv]
    back = (
        moved
        if transform is None
        else snapshot.evaluate([transform.backward(pt.as_tensor(moved), *rv.owner.inputs)])[0]
    )
    return bool(np.allclose(back, values))


@compiler_lock()
def with_switches(
    factors: Mapping[Variable, Variable], pins: Sequence[Pin]
) -> tuple[dict[Variable, Variable], list[Variable]]:
    """The log factors, and for each pin a number that drops its terms if it is 1.

    A pinned variable's factor gets a new key, so that it is offered no other coordinates.
    """
    switches = [pytensor.shared(0.0, name="pinned") for _ in pins]
    graphs = dict(factors)
    for own, switch in zip(pins, switches, strict=True):
        dropped = switch > 0 if own.is_whole else (switch > 0) & own.elements
        graphs[own.rv] = pt.switch(dropped, 0.0, graphs[own.rv])
    pinned = {own.rv for own in pins}
    return {graph if key in pinned else key: graph for key, graph in graphs.items()}, switches
