"""Undoes what Bambi does to the draws after sampling. Bambi itself is imported only for its models."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge._compat import Model
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot


@dataclass(frozen=True)
class BambiDetails:
    """What only the Bambi model knows. The defaults are those of a plain PyMC model."""

    terms: list[str] | None = None
    factors: dict[str, list[str]] = field(default_factory=dict)  # of each common term
    has_default_priors: bool = False
    weights: Array | None = None  # of the observations

    @classmethod
    def of(cls, model: Any) -> "BambiDetails":
        return (
            cls(_terms(model), _factors(model), _has_default_priors(model), _weights(model))
            if is_bambi(model)
            else cls()
        )


def is_bambi(model: object) -> bool:
    return any(kind.__module__.startswith("bambi.") for kind in type(model).__mro__) and hasattr(model, "formula")


@compiler_lock()
def pymc_model(model: Any) -> Model:
    if not model.built:
        model.build()
    return model.backend.model


@compiler_lock()
def as_sampled(posterior: xr.Dataset, model: Any) -> xr.Dataset:
    """The posterior with the intercepts of centred predictors, and the offsets of group effects."""
    from bambi.utils import get_aliased_name

    posterior = posterior.copy()
    for backend in model.backend.distributional_components.values():
        component = backend.component
        if not (component.intercept_term and component.common_terms and model.center_predictors):
            continue
        intercept, *slopes = map(get_aliased_name, [component.intercept_term, *component.common_terms.values()])
        if not {intercept, *slopes} <= set(posterior):
            continue  # reading the draws then names what is missing
        means = iter(np.asarray(backend.design_matrix_without_intercept.mean(0)).ravel())
        for slope in slopes:
            own = [dim for dim in posterior[slope].dims if dim not in posterior[intercept].dims]
            levels = {dim: list(model.backend.model.coords[dim]) for dim in own}
            shape = tuple(map(len, levels.values()))
            mean = xr.DataArray(np.fromiter(means, float, int(np.prod(shape))).reshape(shape), levels, own)
            posterior[intercept] = posterior[intercept] + (posterior[slope] * mean).sum(own, skipna=False)
    snapshot = Snapshot(model.backend.model)
    for rv in snapshot.model.free_RVs:
        term = rv.name.removesuffix("_offset")
        if rv.name not in posterior and term in posterior:
            # The graph names the standard deviation, whatever its alias.
            scales = [parent.name for parent in snapshot.free_parents([snapshot.model[term]]) if parent is not rv]
            if len(scales) == 1 and scales[0] in posterior:
                posterior[rv.name] = posterior[term] / posterior[scales[0]]
    return posterior


def _components(model: Any, name: str, older_name: str) -> list[Any]:
    """The Bambi that runs on PyMC 5 has only the older names."""
    return list(getattr(model, name if hasattr(model, name) else older_name).values())


def _predicted(model: Any) -> list[Any]:
    return _components(model, "conditional_parameters", "distributional_components")


def _has_default_priors(model: Any) -> bool:
    """Whether Bambi scaled some prior from the data."""
    priors = [component.prior for component in _components(model, "marginal_parameters", "constant_components")]
    for component in _predicted(model):
        terms = [component.intercept_term, *component.common_terms.values(), *component.group_specific_terms.values()]
        priors += [term.prior for term in terms if term is not None]
    return bool(model.auto_scale) and any(getattr(prior, "auto_scale", False) for prior in priors)


def _terms(model: Any) -> list[str]:
    """The predictors of a model's formulas. Those of a parameter other than the mean carry its name."""
    return [
        term.name
        for component in _predicted(model)
        for name, term in component.terms.items()
        if name != "Intercept" and term is not getattr(component, "response_term", None)
    ]


def _factors(model: Any) -> dict[str, list[str]]:
    """`sigma_a:b` is the interaction of `sigma_a` and `sigma_b`."""
    return {
        term.name: [f"{term.prefix}_{part.name}" if term.prefix else str(part.name) for part in term.term.components]
        for component in _predicted(model)
        for term in component.common_terms.values()
    }


def _weights(model: Any) -> Array | None:
    response = model.response_term if hasattr(model, "response_term") else model.response_component.term
    return np.asarray(response.data, float)[:, 1] if response.is_weighted else None
