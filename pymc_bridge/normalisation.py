"""The corrections that turn the integral of PyMC's density into a marginal likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pytensor.graph import Variable

from .core import hmc
from .core.draws import Draws
from .core.integrate import integrate
from .core.settings import Settings
from .core.verdict import runs_away
from .errors import BridgeError
from .model.audit import has_unproven_density
from .model.constants import cut_constant, missing_constants, ordering_constant
from .model.density import GRAPH_LOCK
from .model.families import family, ingredients
from .model.layout import quoted
from .model.priors import draw_prior, independent_parts, lineage, undrawable
from .problem import Problem, Space

N_PRIOR_DRAWS, MIN_PRIOR_DRAWS = 2400, 400
N_HMC_DRAWS = 128


@dataclass(frozen=True)
class Correction:
    """A term added to the log marginal likelihood."""

    reason: str
    value: float
    mcse: float = 0.0
    of_prior: bool = True
    note: str | None = None
    fault: str | None = None


def corrected(value: float, mcse: float, found: Sequence[Correction]) -> tuple[float, float]:
    """An estimate and its error, with corrections whose errors are independent of it."""
    return value + sum(c.value for c in found), float(np.linalg.norm([mcse, *(c.mcse for c in found)]))


def corrections(problem: Problem, settings: Settings, rng: np.random.Generator) -> list[Correction]:
    snapshot, findings = problem.snapshot, problem.audit
    groups = [[graph] for graph in (*findings.unnormalised, *findings.prior_potentials)]
    groups += [list(problem.restriction.reads)] if problem.restriction else []
    found, integrated = [], set()
    for part in independent_parts(groups, snapshot):
        exact = _exact_constant(part, problem)
        if exact is None:
            found.append(_integrated_constant(part, problem, settings, rng))
            integrated |= set(lineage(part, snapshot))
        else:
            found.append(exact)
    with GRAPH_LOCK:
        found += [
            Correction(f"constant of PyMC's {family(rv)} for {quoted([rv])}", value, of_prior=rv in snapshot.shapes)
            for rv, value in missing_constants(snapshot)
            if rv not in integrated
        ]
    return found + [
        Correction(f"Jacobian of the transform of {o.name!r}", o.log_jacobian, of_prior=False)
        for o in problem.observed
        if o.log_jacobian is not None
    ]


def _restricts(part: Sequence[Variable], problem: Problem) -> bool:
    return problem.restriction is not None and problem.restriction.reads[0] in part


def _exact_constant(part: Sequence[Variable], problem: Problem) -> Correction | None:
    rv, snapshot = part[0], problem.snapshot
    if len(part) > 1 or rv not in snapshot.shapes or _restricts(part, problem):
        return None
    if has_unproven_density(rv, ingredients(rv, snapshot.model)):
        return None
    with GRAPH_LOCK:
        values = {"ordering": ordering_constant(rv, snapshot), "prior mass": cut_constant(rv, snapshot)}
    return next((Correction(f"{what} of {quoted(part)}", v) for what, v in values.items() if v is not None), None)


def prior_space(part: Sequence[Variable], problem: Problem) -> Space:
    """The prior of some variables and potentials, together with their ancestors."""
    rvs = lineage(part, problem.snapshot)
    terms = [*rvs, *(p for p in problem.audit.prior_potentials if p in part)]
    restriction = problem.restriction if _restricts(part, problem) else None
    return problem.space(problem.sample.layout.of(rvs), terms, restriction)


def prior_draws(part: Sequence[Variable], space: Space, problem: Problem, rng: np.random.Generator) -> Draws:
    """Independent draws where PyMC's sampler of the prior matches its density, and chains elsewhere."""
    snapshot, rvs = problem.snapshot, list(space.layout.shapes)
    posterior = problem.sample.x.reshape(-1, problem.sample.layout.size)[:, problem.sample.layout.columns(rvs)]
    forward = posterior[:0] if undrawable(rvs, snapshot) else draw_prior(snapshot, space.layout, N_PRIOR_DRAWS, rng)
    x = space.enter(np.vstack([forward[np.isfinite(forward).all(1)], posterior[:: len(posterior) // 200 + 1]]))
    usable = np.isfinite(space.density.value(x))
    independent = usable & (np.arange(len(x)) < np.isfinite(forward).all(1).sum())
    shaped = any(p in part for p in problem.audit.prior_potentials)
    shaped |= any(has_unproven_density(rv, ingredients(rv, snapshot.model)) for rv in rvs)
    if independent.sum() >= MIN_PRIOR_DRAWS and not shaped:
        return Draws.of_chains(x[independent][None], space.density)
    if not usable.any():
        raise BridgeError(f"No point was found where the prior of {quoted(part)} has mass. Check the restriction.")
    return hmc.sample(space.density, x[usable], np.median(np.abs(x - np.median(x, 0)), 0), rng, N_HMC_DRAWS)


def _integrated_constant(
    part: Sequence[Variable], problem: Problem, settings: Settings, rng: np.random.Generator
) -> Correction:
    """Bridge the prior of one part, just as the posterior is bridged."""
    snapshot, rvs = problem.snapshot, lineage(part, problem.snapshot)
    cannot = f"The prior with {quoted(part)} cannot be normalised"
    if not rvs:
        value = sum(float(constant.sum()) for constant in snapshot.evaluate(part))
        return Correction(f"constant {quoted(part)}", -value)
    if flat := [rv for rv in rvs if rv in problem.audit.improper]:
        raise BridgeError(f"{cannot}, since it depends on the improper {quoted(flat)}. Use a proper prior for that.")
    space = prior_space(part, problem)
    draws = prior_draws(part, space, problem, rng)
    if runs_away(draws, space.density, np.arange(draws.size)):
        raise BridgeError(f"{cannot}: it is improper. Use a proper prior, or name it in `improper`.")
    settings = replace(settings, method="auto", target_mcse=settings.target_mcse / 2)
    try:
        integral = integrate(draws, space.density, settings, problem.hints_in(space), rng)
        fault = integral.fault()
    except BridgeError as error:
        raise BridgeError(
            f"{cannot}: its shape is too hard to integrate. Use pm.Truncated or a built-in prior."
        ) from error
    parents = [rv for rv in rvs if rv not in part and snapshot.model.rvs_to_transforms.keys() & part]
    tilts = parents and abs(integral.log_marginal) > 5 * integral.mcse + 1e-3 and not _restricts(part, problem)
    return Correction(
        f"prior mass of {quoted(part)}",
        -integral.log_marginal,
        integral.mcse,
        note=(
            f"Tilted hyperprior: {quoted(part)} was normalised by one constant, which changes the prior of "
            f"{quoted(parents)}, as it did for the sampler. pm.Truncated leaves the hyperprior as written."
        )
        if tilts
        else None,
        fault=fault and f"Hard prior: the mass of {quoted(part)} is uncertain. Use pm.Truncated or a built-in prior.",
    )
