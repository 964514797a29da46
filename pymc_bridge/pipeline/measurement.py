"""Cheap measurements of the priors that the audit could not prove to be normalised."""

from collections.abc import Iterator

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.core.density import Array
from pymc_bridge.core.diagnostics import NORMALISED_SUM
from pymc_bridge.core.numerics.quadrature import LogFunction, log_integrals, log_sums
from pymc_bridge.model.audit import point_mass_error
from pymc_bridge.model.conditional import elementwise_density
from pymc_bridge.model.discrete.supports import is_discrete, supports
from pymc_bridge.model.families import ingredients
from pymc_bridge.model.layout import constrain
from pymc_bridge.model.priors import draw_prior, draw_starts, lineage, undrawable
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.validity import FLAT_OPS, Condition, unproved_conditions
from pymc_bridge.pipeline.target import Target

N_STARTS = 128
# Prior draws are also moved this far from their centre, so that a cut of one part in a million shows.
WIDENING = 2.5
# Most points of zero density are so for another reason, and each takes a while to examine.
MAX_EXAMINED = 48
# The values of its parents at which a density is integrated.
N_FROM_POSTERIOR, N_FROM_PRIOR = 2, 3
# Beyond this error, or this difference between those values, the prior is bridged.
MAX_ERROR, SAME_MASS = 1e-4, 1e-7
N_FORWARD_DRAWS = 1000


def failing_conditions(target: Target, rng: np.random.Generator) -> Iterator[Condition]:
    """Those under which a distribution's parameters are invalid for some of the prior."""
    snapshot, layout = target.problem.snapshot, target.problem.joint.layout
    factors = [*snapshot.model.basic_RVs, *target.problem.audit.likelihood_potentials]
    suspects: dict[tuple[Variable, ...], Array] = {}
    for condition in unproved_conditions(snapshot, factors):
        rvs = tuple(lineage(condition.parents, snapshot))
        if rvs not in suspects:
            suspects[rvs] = _points_without_density(target, list(rvs), rng)
        if len(suspects[rvs]) and any(map(condition.failure_test(snapshot, layout), suspects[rvs])):
            yield condition


def _points_without_density(target: Target, rvs: list[Variable], rng: np.random.Generator) -> Array:
    """Draws of the posterior, with some variables moved all over their prior."""
    joint, layout = target.problem.joint, target.problem.joint.layout
    n_starts = min(N_STARTS // (4 if target.is_slow else 1), target.runtime.counter.remaining // 40)
    starts = draw_starts(target.problem.snapshot, joint.of(layout.of(rvs)), n_starts, rng)
    centre, x = np.median(starts, 0), joint.rows[joint.spread(2 * n_starts)]
    x[:, layout.columns(rvs)] = np.vstack([starts, centre + WIDENING * (starts - centre)])
    if discrete := list(filter(is_discrete, rvs)):  # the density is summed over those, and so shows no zero
        x[n_starts:, layout.columns(discrete)] = x[:n_starts, layout.columns(discrete)]
        return x[(x[:, layout.columns(discrete)] % 1 == 0).all(1)]
    values = target.density.value(target.from_model(x[:, layout.columns(list(target.layout.shapes))]))
    return rng.permutation(x[np.isneginf(values)])[: MAX_EXAMINED // (6 if target.is_slow else 1)]


def constant_log_mass(rv: Variable, target: Target, rng: np.random.Generator) -> tuple[float, float] | None:
    """That of a prior with independent elements, and its error, if it is the same for all values of the parents."""
    snapshot, sample = target.problem.snapshot, target.problem.joint
    direct = snapshot.free_parents(rv.owner.inputs)
    parents = {parent: sample.constrained[parent][sample.spread(N_FROM_POSTERIOR)] for parent in direct}
    if direct:
        others = _telling_values(direct, target, rng)
        parents = {parent: np.concatenate([parents[parent], others[parent]]) for parent in direct}
    n_cases = len(parents[direct[0]]) if direct else 1
    valid = sample.layout.split(sample.rows[0])[rv]
    log_f = elementwise_density(rv, snapshot, parents, valid)
    if log_f is None:
        return None
    start = np.tile(valid.ravel(), n_cases)
    found = _log_totals(log_f, start, rv, snapshot)
    values, errors = (part.reshape(n_cases, -1).sum(1) for part in found)
    if not (errors.max() < MAX_ERROR and np.ptp(values) < SAME_MASS * valid.size + 2 * errors.max()):
        return None
    return float(values[0]), float(errors[0])


def _telling_values(parents: list[Variable], target: Target, rng: np.random.Generator) -> dict[Variable, Array]:
    """From their prior: the extremes of a few of their coordinates, and some at which the density is zero."""
    snapshot, joint = target.problem.snapshot, target.problem.joint
    layout = joint.layout.of(rvs := lineage(parents, snapshot))
    starts = draw_starts(snapshot, joint.of(layout), N_STARTS // 2, rng)
    columns = starts[:, rng.permutation(layout.columns(parents))[:N_FROM_PRIOR]]
    zeros = _points_without_density(target, rvs, rng)[:N_FROM_PRIOR, joint.layout.columns(rvs)]
    x = np.vstack([starts[np.union1d(columns.argmin(0), columns.argmax(0))], zeros])
    return constrain(snapshot, layout, x, parents)


def _log_totals(log_f: LogFunction, start: Array, rv: Variable, snapshot: Snapshot) -> tuple[Array, Array]:
    if not is_discrete(rv):
        return log_integrals(log_f, start)
    (totals,) = log_sums(log_f, start, [supports(snapshot)[snapshot.model.rvs_to_values[rv]][:2]])
    # The sum is too coarse to give a constant, which the part's own sum then does.
    return 0 * start, np.where(np.abs(totals) < NORMALISED_SUM, 0, np.inf)


def refuse_point_masses(rv: Variable, target: Target, rng: np.random.Generator) -> None:
    """Forward draws share no code with the density, and show a point mass as ties."""
    snapshot = target.problem.snapshot
    if is_discrete(rv) or not ingredients(rv, snapshot.model) & FLAT_OPS or undrawable([rv], snapshot):
        return
    fixed = {parent: target.sample.constrained[parent][0] for parent in snapshot.free_parents(rv.owner.inputs)}
    x = np.sort(draw_prior(snapshot, target.layout.of([rv]), N_FORWARD_DRAWS, rng, fixed), axis=0)
    if ((x[2:] == x[:-2]) & np.isfinite(x[2:])).any():
        raise point_mass_error(rv)
