"""The corrections that turn the integral of PyMC's density into a marginal likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.core.diagnostics import Verdict, is_improper, judge_prior
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.settings import Settings
from pymc_bridge.errors import BridgeError
from pymc_bridge.messages import Code, Message
from pymc_bridge.model.audit import has_unproven_density
from pymc_bridge.model.constants import cut_constant, missing_constants, ordering_constant
from pymc_bridge.model.families import family, ingredients
from pymc_bridge.model.layout import quoted
from pymc_bridge.model.priors import draw_prior, independent_parts, lineage, undrawable
from pymc_bridge.pipeline.integration import integrate_target
from pymc_bridge.pipeline.target import Target, is_restricted, prior_target

N_PRIOR_DRAWS, MIN_PRIOR_DRAWS = 2400, 400
N_HMC_DRAWS = 128


@dataclass(frozen=True)
class Correction:
    """A number that is added to the log marginal likelihood."""

    reason: str
    value: float
    mcse: float = 0.0
    of_prior: bool = True
    messages: Sequence[Message] = ()
    verdict: Verdict = Verdict()


def corrected(value: float, mcse: float, found: Sequence[Correction]) -> tuple[float, float]:
    """An estimate and its error, with corrections whose errors are independent of it."""
    return value + sum(c.value for c in found), float(np.linalg.norm([mcse, *(c.mcse for c in found)]))


def corrections(target: Target, settings: Settings, rng: np.random.Generator) -> list[Correction]:
    problem = target.problem
    snapshot, findings = problem.snapshot, problem.audit
    groups = [[graph] for graph in (*findings.unnormalised, *findings.prior_potentials)]
    groups += [list(target.restriction.reads)] if target.restriction else []
    found, integrated = [], set()
    for part in independent_parts(groups, snapshot):
        exact = _exact_constant(part, target)
        if exact is None:
            found.append(_integrated_constant(part, target, settings, rng))
            integrated |= set(lineage(part, snapshot))
        else:
            found.append(exact)
    found += [
        Correction(f"constant of PyMC's {family(rv)} for {quoted([rv])}", value, of_prior=rv in snapshot.shapes)
        for rv, value in missing_constants(snapshot).items()
        if rv not in integrated
    ]
    return found + [
        Correction(f"Jacobian of the transform of {o.name!r}", o.log_jacobian, of_prior=False)
        for o in problem.observed
        if o.log_jacobian is not None
    ]


def _exact_constant(part: Sequence[Variable], target: Target) -> Correction | None:
    rv, snapshot = part[0], target.problem.snapshot
    if len(part) > 1 or rv not in snapshot.shapes or is_restricted(target, part):
        return None
    if has_unproven_density(rv, ingredients(rv, snapshot.model)):
        return None
    values = {"ordering": ordering_constant(rv, snapshot), "prior mass": cut_constant(rv, snapshot)}
    return next((Correction(f"{what} of {quoted(part)}", v) for what, v in values.items() if v is not None), None)


def prior_draws(part: Sequence[Variable], prior: Target, rng: np.random.Generator) -> Draws:
    """Independent draws where PyMC's sampler of the prior matches its density, and chains elsewhere."""
    problem, layout = prior.problem, prior.layout
    snapshot, rvs, posterior = problem.snapshot, list(layout.shapes), prior.sample.x.reshape(-1, layout.size)
    forward = posterior[:0] if undrawable(rvs, snapshot) else draw_prior(snapshot, layout, N_PRIOR_DRAWS, rng)
    x = prior.from_model(np.vstack([forward[np.isfinite(forward).all(1)], posterior[:: len(posterior) // 200 + 1]]))
    usable = np.isfinite(prior.density.value(x))
    independent = usable & (np.arange(len(x)) < np.isfinite(forward).all(1).sum())
    reshaped = any(p in part for p in problem.audit.prior_potentials)
    reshaped |= any(has_unproven_density(rv, ingredients(rv, snapshot.model)) for rv in rvs)
    if independent.sum() >= MIN_PRIOR_DRAWS and not reshaped:
        return Draws.of_chains(x[independent][None], prior.density)
    if not usable.any():
        raise BridgeError(f"No point was found where the prior of {quoted(part)} has mass. Check the restriction.")
    return hmc.sample(prior.density, x[usable], np.median(np.abs(x - np.median(x, 0)), 0), rng, N_HMC_DRAWS)


def _integrated_constant(
    part: Sequence[Variable], target: Target, settings: Settings, rng: np.random.Generator
) -> Correction:
    """Bridge the prior of one part, just as the posterior is bridged."""
    problem = target.problem
    snapshot, rvs = problem.snapshot, lineage(part, problem.snapshot)
    cannot = f"The prior with {quoted(part)} cannot be normalised"
    if not rvs:
        value = sum(float(constant.sum()) for constant in snapshot.evaluate(part))
        return Correction(f"constant {quoted(part)}", -value)
    if flat := [rv for rv in rvs if rv in problem.audit.improper]:
        raise BridgeError(f"{cannot}, since it depends on the improper {quoted(flat)}. Use a proper prior for that.")
    prior = prior_target(target, part)
    draws = prior_draws(part, prior, rng)
    if is_improper(draws, prior.density, np.arange(draws.size)):
        raise BridgeError(f"{cannot}: it is improper. Use a proper prior, or name it in `improper`.")
    settings = replace(settings, method="auto", target_mcse=settings.target_mcse / 2)
    too_hard = BridgeError(f"{cannot}: its shape is too hard to integrate. Use pm.Truncated or a built-in prior.")
    try:
        integral = integrate_target(prior, draws, settings, rng)
    except BridgeError as error:
        raise too_hard from error
    if not np.isfinite([integral.log_marginal, integral.mcse]).all():
        raise too_hard
    parents = [rv for rv in rvs if rv not in part and snapshot.model.rvs_to_transforms.keys() & part]
    tilts = parents and abs(integral.log_marginal) > 5 * integral.mcse + 1e-3 and not is_restricted(target, part)
    tilted = Message(
        Code.tilted_hyperprior,
        f"{quoted(part)} was normalised by one constant, which changes the prior of {quoted(parents)}, "
        "as it did for the sampler.",
        "pm.Truncated leaves the hyperprior as written.",
    )
    return Correction(
        f"prior mass of {quoted(part)}",
        -integral.log_marginal,
        integral.mcse,
        messages=[tilted] if tilts else [],
        verdict=judge_prior(integral.verdict, quoted(part)),
    )
