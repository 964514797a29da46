"""Which distribution and transform a variable has, in terms that hold across PyMC versions."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.transforms import ChainedTransform, _default_transform
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from pymc_bridge._compat import Model
from pymc_bridge.model.ranges import op_name
from pymc_bridge.model.snapshot import Array, Snapshot, descendants

# The tests integrate each of these, with its default transform. Left out: `Truncated`, which rests on a CDF,
# `Wald`, whose support can exceed its transform's, and `LKJCorr`.
NORMALISED = {
    *("AsymmetricLaplace", "AutoRegressive", "Bernoulli", "Beta", "BetaBinomial", "Binomial", "Categorical", "Cauchy"),
    *("Censored", "DiracDelta", "Dirichlet", "DirichletMultinomial", "DiscreteUniform", "DiscreteWeibull"),
    *("EulerMaruyama", "ExGaussian", "Exponential", "GARCH11", "Gamma", "Geometric", "Gumbel", "HalfCauchy"),
    *("HalfNormal", "HalfStudentT", "Hurdle", "HyperGeometric", "Interpolated", "InvGamma", "KroneckerNormal"),
    *("Kumaraswamy", "Laplace", "LogNormal", "Logistic", "LogitNormal", "MatrixNormal", "Mixture", "Moyal"),
    *("Multinomial", "MvNormal", "MvStudentT", "NegBinomial", "Normal", "Pareto", "PartialObserved", "Poisson"),
    *("PolyaGamma", "RandomWalk", "Rice", "SkewNormal", "SkewStudentT", "StickBreakingWeights", "StudentT"),
    *("Triangular", "TruncatedNormal", "Uniform", "VonMises", "WeibullBeta", "Wishart", "ZeroSumNormal"),
}
IMPROPER = {"Flat", "HalfFlat"}
# `constants.py` supplies what these lack, unless they are part of another distribution.
CORRECTED = {"CAR", "ICAR", "LKJCholeskyCov"}
INVERTIBLE = {
    *("Add", "Sub", "Mul", "TrueDiv", "Neg", "Exp", "Sigmoid", "CumOp"),
    *("DimShuffle", "Join", "Subtensor", "IncSubtensor", "SpecifyShape", "Shape"),
}
DISTRIBUTION = RandomVariable | SymbolicRandomVariable
# The classes that PyMC makes at run time claim to be from `abc`.
LIBRARIES = {"pymc", "pytensor", "abc"}


def is_foreign(op: Any) -> bool:
    """Whether a user or another package wrote it."""
    op = getattr(op, "core_op", op)
    return type(op).__module__.partition(".")[0] not in LIBRARIES or type(op).__name__ == "FromFunctionOp"


def family(variable: Variable) -> str:
    """The class of a variable's op without PyMC's affixes, such as 'HalfNormal'."""
    return "" if variable.owner is None else _plain(type(variable.owner.op))


def _plain(kind: type) -> str:
    return kind.__name__.lstrip("_").removesuffix("RV")


def parameters(rv: Variable) -> list[Variable]:
    return list(rv.owner.op.dist_params(rv.owner))


def is_elementwise(rv: Variable) -> bool:
    """Whether it is a plain family, each of whose elements reads one element of each parameter."""
    op = rv.owner.op
    return family(rv) in NORMALISED and op.ndim_supp == 0 and not any(getattr(op, "ndims_params", None) or [1])


def _own_graph(rv: Variable, model: Model) -> list[Variable]:
    others = {other for other in model.basic_RVs if other is not rv}
    return [v for v in ancestors([rv], blockers=others) if v.owner is not None and v not in others]


def ingredients(rv: Variable, model: Model) -> set[str]:
    """The op classes in a variable's own graph, such as a mixture's components or an `init_dist`."""
    ops = (op for v in _own_graph(rv, model) for op in _with_inner(v.owner.op))
    return {_plain(kind) for op in ops for kind in type(op).__mro__}


def _with_inner(op: Any) -> Iterator[Any]:
    yield op
    if hasattr(op, "scalar_op"):
        yield op.scalar_op
    elif hasattr(op, "inner_outputs"):
        for inner in ancestors(op.inner_outputs):
            if inner.owner is not None:
                yield from _with_inner(inner.owner.op)


def is_proved(rv: Variable, model: Model) -> bool:
    """Whether a density integrates to one for all valid parameters, once any known constant is added."""
    nested = [v for v in _own_graph(rv, model) if v is not rv]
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
    inner = sorted(ingredients(rv, model) & IMPROPER - {family(rv)})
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


def binomial_trials(rv: Variable, snapshot: Snapshot) -> Array | None:
    """Those of each observation, if they are data."""
    if family(rv) in ("Mixture", "Censored"):
        parts = (part for part in rv.owner.inputs if part.type.is_super(rv.type) and part.owner)
        return next((trials for part in parts if (trials := binomial_trials(part, snapshot)) is not None), None)
    if family(rv) in ("Binomial", "BetaBinomial") and not snapshot.free_parents(parameters(rv)[:1]):
        return snapshot.evaluate(parameters(rv)[:1])[0]
    return np.ones(()) if family(rv) == "Bernoulli" else None
