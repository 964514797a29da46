"""The transform of a variable, and how it departs from the default of its family."""

import warnings
from typing import Any

from pymc.distributions.transforms import ChainedTransform, _default_transform
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations

from pymc_bridge._compat import Model


def _steps(rv: Variable, model: Model) -> list[Any]:
    def flat(transform: Any) -> list[Any]:
        if isinstance(transform, ChainedTransform):
            return [step for part in transform.transform_list for step in flat(part)]
        return [] if transform is None else [transform]

    return flat(model.rvs_to_transforms[rv])


def transform_names(rv: Variable, model: Model) -> list[str]:
    return [step.name for step in _steps(rv, model)]


def default_transform(rv: Variable) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the user heard them when the model was built
        return _default_transform(rv.owner.op, rv)


def added_steps(rv: Variable, model: Model) -> list[Any]:
    """The steps of a variable's transform beyond its family's default, which may cut the prior."""
    steps, default = _steps(rv, model), default_transform(rv)
    if not steps or type(steps[0]) is not type(default):
        return steps
    own, usual = (step.forward(rv, *rv.owner.inputs) for step in (steps[0], default))
    return steps[1:] if steps[0].name != "interval" or equal_computations([own], [usual]) else steps
