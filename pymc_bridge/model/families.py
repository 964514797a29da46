"""Which distribution a variable has, in terms that hold across PyMC versions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from pymc_bridge._compat import Model
from pymc_bridge.model.snapshot import Array, Snapshot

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


def own_graph(rv: Variable, model: Model) -> list[Variable]:
    others = {other for other in model.basic_RVs if other is not rv}
    return [v for v in ancestors([rv], blockers=others) if v.owner is not None and v not in others]


def ingredients(rv: Variable, model: Model) -> set[str]:
    """The op classes in a variable's own graph, such as a mixture's components or an `init_dist`."""
    ops = (op for v in own_graph(rv, model) for op in _with_inner(v.owner.op))
    return {_plain(kind) for op in ops for kind in type(op).__mro__}


def _with_inner(op: Any) -> Iterator[Any]:
    yield op
    if hasattr(op, "scalar_op"):
        yield op.scalar_op
    elif hasattr(op, "inner_outputs"):
        for inner in ancestors(op.inner_outputs):
            if inner.owner is not None:
                yield from _with_inner(inner.owner.op)


def binomial_trials(rv: Variable, snapshot: Snapshot) -> Array | None:
    """Those of each observation, if they are data."""
    if family(rv) in ("Mixture", "Censored"):
        parts = (part for part in rv.owner.inputs if part.type.is_super(rv.type) and part.owner)
        return next((trials for part in parts if (trials := binomial_trials(part, snapshot)) is not None), None)
    if family(rv) in ("Binomial", "BetaBinomial") and not snapshot.free_parents(parameters(rv)[:1]):
        return snapshot.evaluate(parameters(rv)[:1])[0]
    return np.ones(()) if family(rv) == "Bernoulli" else None
