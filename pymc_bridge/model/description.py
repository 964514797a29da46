"""A model's distributions in words."""

import zlib
from collections.abc import Sequence

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.model.families import IMPROPER, family, ingredients
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot
from pymc_bridge.model.transforms import added_steps, transform_names

MAX_VARIABLES, MAX_LISTED = 40, 4
FAMILIES = {"InvGamma": "InverseGamma", "WeibullBeta": "Weibull", "NegBinomial": "NegativeBinomial"}
# PyMC's names for the parameters of the usual families, in the order of the graph. None is not shown.
PARAMETERS = {
    **dict.fromkeys(["Normal", "LogNormal"], ("mu", "sigma")),
    **dict.fromkeys(["Beta", "Cauchy", "InvGamma", "WeibullBeta"], ("alpha", "beta")),
    "HalfNormal": (None, "sigma"),
    "HalfCauchy": ("beta",),
    "HalfStudentT": ("nu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Exponential": ("scale",),
    "Gamma": ("alpha", "scale"),
    "Laplace": ("mu", "b"),
    "Uniform": ("lower", "upper"),
    "TruncatedNormal": ("mu", "sigma", "lower", "upper"),
}


@compiler_lock()
def describe_distributions(rvs: Sequence[Variable], snapshot: Snapshot) -> dict[str, str]:
    """Such as `Normal(mu=0, sigma=2.5)`. A parameter that is computed from others is shown as `f(parents)`."""
    rvs = rvs[:MAX_VARIABLES]
    fixed = list(dict.fromkeys(p for rv in rvs for p in _fixed_parameters(rv, snapshot)))
    texts = dict(zip(fixed, map(_numbers, snapshot.evaluate(fixed)), strict=True))

    def written(variable: Variable, own: Variable | None = None) -> str:
        if variable in texts:
            return texts[variable]
        if variable is not own and not snapshot.has_own_randomness(variable):
            parents = [parent.name for parent in snapshot.free_parents([variable])]
            while variable.owner and variable.name not in parents and type(variable.owner.op).__name__ == "DimShuffle":
                variable = variable.owner.inputs[0]
            return variable.name if variable.name in parents else f"f({', '.join(parents)})"
        parts = _parameters(variable)
        names = PARAMETERS.get(family(variable), [""] * len(parts))
        shown = (
            f"{name and name + '='}{written(p)}" for name, p in zip(names, parts, strict=False) if name is not None
        )
        return f"{FAMILIES.get(family(variable), family(variable).partition('_')[0])}({', '.join(shown)})"

    return {
        rv.name: written(rv, rv) + "".join(f", {step.name}" for step in added_steps(rv, snapshot.model)) for rv in rvs
    }


def prior_signature(rv: Variable, snapshot: Snapshot) -> str:
    """What two improper priors must share for their arbitrary constants to cancel."""
    model, observed = snapshot.model, rv not in snapshot.shapes
    shape = snapshot.observations[rv].shape if observed else snapshot.shapes[rv]
    inner = sorted(ingredients(rv, model) & IMPROPER - {family(rv)})
    return " ".join([family(rv), *inner, str(list(shape)), *([] if observed else transform_names(rv, model))])


def _parameters(variable: Variable) -> Sequence[Variable]:
    node = variable.owner
    parts = (
        node.op.dist_params(node)
        if getattr(node.op, "signature", None) and hasattr(node.op, "dist_params")
        else node.inputs
    )
    return [part for part in parts if hasattr(part.type, "dtype")]


def _fixed_parameters(variable: Variable, snapshot: Snapshot) -> list[Variable]:
    found = []
    for part in _parameters(variable):
        if snapshot.has_own_randomness(part):
            found += _fixed_parameters(part, snapshot)
        elif not snapshot.free_parents([part]):
            found.append(part)
    return found


def _numbers(array: Array) -> str:
    values = np.ravel(array.toarray() if hasattr(array, "toarray") else array).astype("f4")
    values = values[:1] if (values == values[:1]).all() else values
    if len(values) > MAX_LISTED:
        return f"<{len(values)} values, {zlib.crc32(values.tobytes()):08x}>"
    listed = ", ".join(f"{value:.4g}" for value in values)
    return listed if len(values) == 1 else f"[{listed}]"
