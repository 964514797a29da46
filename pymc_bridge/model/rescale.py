"""Multiplies the width of some priors, in a private copy of the model."""

from collections.abc import Sequence

import cloudpickle
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable

from pymc_bridge._compat import Model
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.families import family, parameters
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Snapshot

# The parameter that holds a family's width, and the power of the width that it is.
WIDTHS = {
    **dict.fromkeys(["Normal", "HalfNormal", "Cauchy", "Laplace", "Logistic", "Gumbel", "Moyal"], (1, 1)),
    **dict.fromkeys(["HalfStudentT", "Gamma", "InvGamma", "WeibullBeta"], (1, 1)),
    **dict.fromkeys(["HalfCauchy", "Exponential", "ZeroSumNormal"], (0, 1)),
    "StudentT": (2, 1),
    "MvNormal": (1, 2),
    "MvStudentT": (2, 2),
}


@compiler_lock()
def private_copy(snapshot: Snapshot) -> Model:
    """A model that can be changed or sampled, holding the snapshot's data."""
    model, overrides = cloudpickle.loads(cloudpickle.dumps((snapshot.model, dict(snapshot.overrides))))
    for container, value in overrides.items():
        container.set_value(value)
    return model


@compiler_lock()
def rescalable(snapshot: Snapshot, names: Sequence[str]) -> tuple[Model, SharedVariable]:
    """A copy in which one shared number multiplies the widths, so that it compiles only once."""
    model, scale = private_copy(snapshot), pytensor.shared(1.0, name="prior_width_multiplier")
    for rv in _named(model, names):
        _rebuild(rv, _scaled_parameters(rv, scale, Snapshot(model)))
    return model, scale


def _named(model: Model, names: Sequence[str]) -> list[Variable]:
    """The width of a Bambi group term is set by the prior on its standard deviation."""
    free = {rv.name: rv for rv in model.free_RVs}
    if unknown := [name for name in names if name not in free and f"{name}_sigma" not in free]:
        raise BridgeError(f"{unknown[0]!r} is no free variable of the model. Choose among {list(free)}.")
    return [free.get(name, free.get(f"{name}_sigma")) for name in dict.fromkeys(names)]


@compiler_lock()
def prior_width(snapshot: Snapshot, names: Sequence[str]) -> float | None:
    """The scale parameter of some variables' priors, if they all have the same."""
    widths = [WIDTHS.get(family(rv), (0, 0)) for rv in _named(snapshot.model, names)]
    graphs = [parameters(rv)[index] for rv, (index, _) in zip(_named(snapshot.model, names), widths, strict=True)]
    if not names or any(power != 1 for _, power in widths) or snapshot.free_parents(graphs):
        return None
    values = np.unique(np.concatenate([value.ravel() for value in snapshot.evaluate(graphs)]))
    return float(values[0]) if len(values) == 1 else None


def _scaled_parameters(rv: Variable, scale: Variable, snapshot: Snapshot) -> list[Variable]:
    old = parameters(rv)
    if family(rv) in WIDTHS:
        index, power = WIDTHS[family(rv)]
        return [p * scale**power if i == index else p for i, p in enumerate(old)]
    if family(rv) == "LogNormal":
        return [old[0] + pt.log(scale), old[1]]
    # A uniform prior on positive values could stretch about its centre or about zero.
    if family(rv) == "Uniform" and not snapshot.free_parents(old) and (snapshot.evaluate(old[:1])[0] < 0).all():
        centre, half = (old[0] + old[1]) / 2, (old[1] - old[0]) / 2
        return [centre - half * scale, centre + half * scale]
    raise BridgeError(
        f"The width of {rv.name!r}'s {family(rv)} prior has no one meaning. "
        "Build a model for each prior, and pass them as `models`."
    )


def _rebuild(rv: Variable, new: list[Variable]) -> None:
    """Change the node in place, so that all that reads the variable follows."""
    node = rv.owner
    if isinstance(node.op, RandomVariable):
        node.inputs[2:] = new
        return
    fresh = type(node.op).rv_op(*new, size=node.op.size_param(node), rng=node.inputs[0]).owner
    node.op, node.inputs = fresh.op, fresh.inputs
