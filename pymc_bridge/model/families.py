"""Which distribution and transform a variable has, in terms that hold across PyMC versions."""

import warnings
from collections.abc import Iterator
from typing import Any

from pymc.distributions.transforms import ChainedTransform, _default_transform
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors

from pymc_bridge._compat import Model
from pymc_bridge.model.snapshot import Snapshot


def family(variable: Variable) -> str:
    """The class of a variable's op without PyMC's affixes, such as 'HalfNormal'."""
    return "" if variable.owner is None else _plain(type(variable.owner.op))


def _plain(kind: type) -> str:
    return kind.__name__.lstrip("_").removesuffix("RV")


def parameters(rv: Variable) -> list[Variable]:
    return list(rv.owner.op.dist_params(rv.owner))


def ingredients(rv: Variable, model: Model) -> set[str]:
    """The op classes in a variable's own graph, such as a mixture's components or an `init_dist`."""
    others = [other for other in model.basic_RVs if other is not rv]
    own = (v for v in ancestors([rv], blockers=others) if v.owner is not None and v not in others)
    return {_plain(kind) for v in own for op in _with_inner(v.owner.op) for kind in type(op).__mro__}


def _with_inner(op: Any) -> Iterator[Any]:
    yield op
    if hasattr(op, "scalar_op"):
        yield op.scalar_op
    elif hasattr(op, "inner_outputs"):
        for inner in ancestors(op.inner_outputs):
            if inner.owner is not None:
                yield from _with_inner(inner.owner.op)


def transform_steps(rv: Variable, model: Model) -> list[Any]:
    def flat(transform: Any) -> list[Any]:
        if isinstance(transform, ChainedTransform):
            return [step for part in transform.transform_list for step in flat(part)]
        return [] if transform is None else [transform]

    return flat(model.rvs_to_transforms[rv])


def transform_names(rv: Variable, model: Model) -> list[str]:
    return [step.name for step in transform_steps(rv, model)]


def prior_signature(rv: Variable, snapshot: Snapshot) -> str:
    """What two improper priors must share for their arbitrary constants to cancel."""
    model, observed = snapshot.model, rv not in snapshot.shapes
    shape = snapshot.observations[rv].shape if observed else snapshot.shapes[rv]
    inner = sorted(ingredients(rv, model) & {"Flat", "HalfFlat"} - {family(rv)})
    return " ".join([family(rv), *inner, str(list(shape)), *([] if observed else transform_names(rv, model))])


def default_transform(rv: Variable) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the user heard them when the model was built
        return _default_transform(rv.owner.op, rv)


def added_steps(rv: Variable, model: Model) -> list[Any]:
    """The steps of a variable's transform beyond its family's default, which may cut the prior."""
    steps, default = transform_steps(rv, model), default_transform(rv)
    if not steps or type(steps[0]) is not type(default):
        return steps
    own, usual = (step.forward(rv, *rv.owner.inputs) for step in (steps[0], default))
    return steps[1:] if steps[0].name != "interval" or equal_computations([own], [usual]) else steps
