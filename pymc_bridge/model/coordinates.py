"""Other coordinates for a model's variables, in which a funnel is straight.

Each is an exact bijection of PyMC's unconstrained value, given the variable's parents.
"""

from collections.abc import Callable, Iterator, Mapping
from math import isqrt, prod
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.pytensorf import find_rng_nodes
from pytensor.graph import Variable, clone_replace

from pymc_bridge.model.families import family, parameters
from pymc_bridge.model.layout import Layout
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.transforms import added_steps, transform_names

# One scale fits all elements of these. The first element of a series has a scale of its own.
ISOTROPIC = {"Dirichlet", "ZeroSumNormal"}
MAX_LOG_SCALE = 200.0
MAX_LKJ_ENTRIES = 300


class Bijection(NamedTuple):
    """Graphs of PyMC's value from the new one, with the log Jacobian by element, and the way back."""

    to_model: Callable[[Variable], tuple[Variable, Variable]]
    from_model: Callable[[Variable], Variable]
    moments: tuple[Variable, ...] = ()  # of a non-centred form: the prior's location and scale, by element

    def with_sites(self, precision: Variable, target: Variable) -> "Bijection":
        """Standardise by the prior times a Gaussian likelihood for each element, which also suits strong data."""
        location, scale = self.moments
        kept = 1 / (1 + precision * scale**2)
        centre, shrinkage = target + kept * (location - target), pt.sqrt(kept)

        def to_model(z: Variable) -> tuple[Variable, Variable]:
            x, log_jacobian = self.to_model(z)
            return centre + shrinkage * (x - location), log_jacobian + pt.log(shrinkage)

        return Bijection(to_model, lambda x: self.from_model(location + (x - centre) / shrinkage), self.moments)


def bijections(
    snapshot: Snapshot, layout: Layout, log_densities: Mapping[Variable, Variable]
) -> Iterator[tuple[Variable, Bijection]]:
    """Those of the variables that have one, and a log density of their own. They read the values of the parents."""
    model = snapshot.model
    for rv, shape in layout.shapes.items():
        if (
            rv not in log_densities
            or not prod(shape)
            or added_steps(rv, model)
            or "circular" in transform_names(rv, model)
        ):
            continue
        if family(rv) == "LKJCholeskyCov":
            if len(shape) == 1 and 1 < shape[0] <= MAX_LKJ_ENTRIES and transform_names(rv, model):
                yield rv, _scales_and_partial_correlations(shape[0])
        elif not snapshot.free_parents(rv.owner.inputs):
            continue
        elif family(rv) in ("MvNormal", "MvStudentT"):
            mean, covariance = model.replace_rvs_by_values(parameters(rv)[-2:])
            yield rv, _whitened(mean, covariance, shape)
        elif rv.owner.op.ndim_supp == 0 or family(rv) in ISOTROPIC:
            location = _location(rv, snapshot)
            if location is not None:
                value = model.rvs_to_values[rv]
                location = value.type.filter_variable(pt.broadcast_to(location, shape).astype(value.dtype))
                yield rv, _standardised(location, clone_replace(log_densities[rv], {value: location}), shape)


def _location(rv: Variable, snapshot: Snapshot) -> Variable | None:
    """The centre of a variable's prior on the unconstrained scale, if its family has a formula for one."""
    transform = snapshot.model.rvs_to_transforms[rv]
    try:
        centre = support_point(rv)
    except NotImplementedError:
        return None
    centre = centre if transform is None else transform.forward(centre, *rv.owner.inputs)
    (centre,) = snapshot.model.replace_rvs_by_values([centre])
    return None if find_rng_nodes([centre]) else centre


def _standardised(location: Variable, log_height: Variable, shape: tuple[int, ...]) -> Bijection:
    """The non-centred form of any family: the height of a density at its centre gives its scale."""
    log_scale = pt.shape_padright(-log_height / prod(shape[log_height.ndim :]), len(shape) - log_height.ndim)
    log_scale = pt.broadcast_to(pt.clip(log_scale, -MAX_LOG_SCALE, MAX_LOG_SCALE) - np.log(2 * np.pi) / 2, shape)
    scale = pt.exp(log_scale)
    log_scale = _unless_rounded_away(log_scale, location)
    return Bijection(lambda z: (location + scale * z, log_scale), lambda x: (x - location) / scale, (location, scale))


def _unless_rounded_away(log_scale: Variable, location: Variable) -> Variable:
    """NaN where a variable would round to its location. The density there would grow without bound."""
    return log_scale + pt.switch(pt.exp(log_scale) < np.finfo(float).eps * pt.abs(location), np.nan, 0.0)


def _whitened(mean: Variable, covariance: Variable, shape: tuple[int, ...]) -> Bijection:
    size = shape[-1]
    if all(length == 1 for length in covariance.type.shape[:-2]):  # one matrix for all vectors
        covariance = covariance.squeeze(tuple(range(covariance.ndim - 2)))
    root = pt.linalg.cholesky(covariance, lower=True)
    log_scale = _unless_rounded_away(pt.broadcast_to(pt.log(pt.diagonal(root, axis1=-2, axis2=-1)), shape), mean)

    def to_model(z: Variable) -> tuple[Variable, Variable]:
        return mean + (root * z[..., None, :]).sum(-1), log_scale

    def from_model(x: Variable) -> Variable:
        if root.ndim > 2:
            return pt.linalg.solve_triangular(root, x - mean, lower=True, b_ndim=1)
        return pt.linalg.solve_triangular(root, (x - mean).reshape((-1, size)).T, lower=True).T.reshape(shape)

    moments = pt.broadcast_to(mean, shape), pt.broadcast_to(pt.sqrt((root**2).sum(-1)), shape)
    return Bijection(to_model, from_model, moments)


def _scales_and_partial_correlations(n_entries: int) -> Bijection:
    """For a packed Cholesky factor: the log of each row's length, and atanh of its partial correlations."""
    row, column = np.tril_indices(isqrt(2 * n_entries))
    diagonal, same_row = row == column, row[:, None] == row
    earlier, later = same_row & (column < column[:, None]), same_row & (column > column[:, None])

    def sums(mask: np.ndarray, values: Variable) -> Variable:
        return (mask.astype(float) * values).sum(1)

    def to_model(y: Variable) -> tuple[Variable, Variable]:
        log_cosh = y + pt.softplus(-2 * y) - np.log(2)
        log_remaining = sums(same_row & diagonal, y) - sums(earlier, log_cosh)  # the length of the row from here on
        return pt.switch(diagonal, log_remaining, pt.tanh(y) * pt.exp(log_remaining)), log_remaining * ~diagonal

    def from_model(x: Variable) -> Variable:
        squares = pt.switch(diagonal, pt.exp(2 * x), x**2)
        return pt.switch(diagonal, pt.log(sums(same_row, squares)) / 2, pt.arcsinh(x / pt.sqrt(sums(later, squares))))

    return Bijection(to_model, from_model)
