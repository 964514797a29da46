"""A fitted model under other priors: its own at other widths, or those of other models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_bridge._compat import Trace
from pymc_bridge.analyses.parsing import parse
from pymc_bridge.comparison.comparability import check_comparable
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.arguments import resolve_model
from pymc_bridge.model.data import as_fitted
from pymc_bridge.model.density import CompiledDensity
from pymc_bridge.model.dims import with_plain_tensors
from pymc_bridge.model.rescale import rescalable
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.pipeline.problem import Problem, assemble
from pymc_bridge.pipeline.runtime import Runtime
from pymc_bridge.pipeline.target import Target, posterior_target
from pymc_bridge.results.identity import identity


@dataclass(frozen=True)
class OtherPrior:
    snapshot: Snapshot
    compiled: CompiledDensity | None = None


def checked_scales(scales: Any) -> list[float]:
    values = np.atleast_1d(scales)
    if (
        values.dtype.kind not in "iuf"
        or values.ndim > 1
        or not (values.size and np.all((values > 0) & (values < np.inf)))
    ):
        raise BridgeError(f"`scales` must be a list of positive multipliers, not {scales!r}.")
    return list(values.astype(float))


def rescaled_priors(
    trace: Trace, base: Problem, names: Sequence[str], scales: Sequence[float], texts: Sequence[str], runtime: Runtime
) -> tuple[Target, list[OtherPrior]]:
    """One compiled density serves the model as fitted, and every scale."""
    model, multiplier = rescalable(base.snapshot, names)
    same = assemble(trace, base.whole_posterior, Snapshot(model), base.declarations, base.bambi)
    pins = [pin for text in texts for pin in parse(text, same).constraint.pins]
    target = posterior_target(same, runtime, [multiplier], pinnable=pins)
    compiled = target.compiled
    assert compiled is not None
    priors = [
        OtherPrior(Snapshot(model, {multiplier: np.array(scale)}), compiled.at(scale, *[0] * len(pins)))
        for scale in scales
    ]
    return target, priors


def priors_of_models(base: Problem, models: Mapping[Any, Any]) -> list[OtherPrior]:
    if not isinstance(models, Mapping) or not models:
        raise BridgeError("`models` must map labels to models, such as {'narrow': model_a, 'wide': model_b}.")
    priors = []
    for label, other in models.items():
        snapshot = with_plain_tensors(as_fitted(None, resolve_model(None, other)))
        own, fitted = ({rv.name: shape for rv, shape in s.shapes.items()} for s in (snapshot, base.snapshot))
        if unlike := sorted(dict(own.items() ^ fitted.items())):
            raise BridgeError(f"{label!r} differs from the fit in the parameters {unlike}. Sample it, and use compare.")
        try:
            records = identity(base.with_model(snapshot))
        except BridgeError as error:
            raise BridgeError(f"{label!r}: {error}") from None
        check_comparable({"the fitted model": identity(base), label: records})
        priors.append(OtherPrior(snapshot))
    return priors
