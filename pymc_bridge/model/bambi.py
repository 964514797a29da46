"""What only a Bambi model knows, and what Bambi does to the draws after sampling."""

from collections.abc import Mapping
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
    variables: dict[str, str] = field(default_factory=dict)  # that of each common term
    # By variable: for an intercept, the means of each slope's columns; for a factor, the contrasts of each level.
    centring: dict[str, dict[str, Array]] = field(default_factory=dict)
    levels: dict[str, dict[str, Array]] = field(default_factory=dict)
    formula: str | None = None

    @classmethod
    def of(cls, model: Any) -> "BambiDetails":
        if not is_bambi(model):
            return cls()
        common = [term for component in _predicted(model) for term in component.common_terms.values()]
        return cls(
            _terms(model),
            {term.name: _factors(term) for term in common},
            _has_default_priors(model),
            _weights(model),
            {term.name: term.alias or term.name for term in common},
            _centring(model),
            {term.alias or term.name: levels for term in common if (levels := _levels(term))},
            "; ".join([model.formula.main, *model.formula.additionals]),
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
    posterior = posterior.copy()
    for intercept, slopes in _centring(model).items():
        if {intercept, *slopes} <= set(posterior):  # otherwise reading the draws names what is missing
            posterior[intercept] = posterior[intercept] + intercept_shift(
                posterior, intercept, slopes, model.backend.model
            )
    snapshot = Snapshot(model.backend.model)
    for rv in snapshot.model.free_RVs:
        term = rv.name.removesuffix("_offset")
        if rv.name not in posterior and term in posterior:
            # The graph names the standard deviation, whatever its alias.
            scales = [parent.name for parent in snapshot.free_parents([snapshot.model[term]]) if parent is not rv]
            if len(scales) == 1 and scales[0] in posterior:
                posterior[rv.name] = posterior[term] / posterior[scales[0]]
    return posterior


def intercept_shift(posterior: xr.Dataset, intercept: str, slopes: Mapping[str, Array], model: Model) -> Any:
    """The intercept of centred predictors, less the one that Bambi reports."""
    shift: Any = 0
    for slope, means in slopes.items():
        own = [dim for dim in posterior[slope].dims if dim not in posterior[intercept].dims]
        mean = xr.DataArray(means, {dim: list(model.coords[dim]) for dim in own}, own)
        shift = shift + (posterior[slope] * mean).sum(own, skipna=False)
    return shift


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


def _factors(term: Any) -> list[str]:
    """`sigma_a:b` is the interaction of `sigma_a` and `sigma_b`."""
    return [f"{term.prefix}_{part.name}" if term.prefix else str(part.name) for part in term.term.components]


def _levels(term: Any) -> dict[str, Array]:
    (first, *others) = term.term.components
    contrasts = None if others else getattr(first, "contrast_matrix", None)
    return {} if contrasts is None else dict(zip(map(str, first.levels), np.array(contrasts.matrix), strict=True))


def _centring(model: Any) -> dict[str, dict[str, Array]]:
    found: dict[str, dict[str, Array]] = {}
    for component in _predicted(model):
        if (intercept := component.intercept_term) and model.center_predictors:
            means = {term.alias or term.name: np.asarray(term.data).mean(0) for term in component.common_terms.values()}
            n_axes = model.backend.model[intercept.alias or intercept.name].ndim
            shapes = {slope: [-1] * (model.backend.model[slope].ndim - n_axes) for slope in means}
            found[intercept.alias or intercept.name] = {s: np.reshape(mean, shapes[s]) for s, mean in means.items()}
    return found


def _weights(model: Any) -> Array | None:
    response = model.response_term if hasattr(model, "response_term") else model.response_component.term
    return np.asarray(response.data, float)[:, 1] if response.is_weighted else None
