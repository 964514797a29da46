"""The mass of one part of a prior, which is bridged just as the posterior is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.core.diagnostics import is_improper
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.integrate import Integral
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.settings import MAX_BUDGET, Settings
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.discrete.summation import sum_out
from pymc_bridge.model.discrete.supports import is_discrete, supports
from pymc_bridge.model.layout import quoted
from pymc_bridge.model.priors import draw_prior, independent_parts, lineage, undrawable
from pymc_bridge.model.restriction import Restriction
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.trace import Sample
from pymc_bridge.model.validity import Condition
from pymc_bridge.pipeline.integration import integrate_target
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.submodel import Submodels
from pymc_bridge.pipeline.target import Constraint, Target, compiled_target

N_PRIOR_DRAWS, MIN_PRIOR_DRAWS = 2400, 400
N_HMC_DRAWS, N_RESTRICTED_DRAWS = 128, 24

# What changes the mass of a prior: a variable or a potential, an invalid range of parameters, or a restriction.
Cause: TypeAlias = Variable | Condition | Restriction


@dataclass(frozen=True)
class Part:
    """Causes whose ancestors, `rvs`, are independent of those of all other causes."""

    causes: Sequence[Cause]
    rvs: Sequence[Variable]

    @property
    def named(self) -> list[Variable]:
        return list(dict.fromkeys(graph for cause in self.causes for graph in _reads(cause)))

    @property
    def conditions(self) -> list[Condition]:
        return [cause for cause in self.causes if isinstance(cause, Condition)]

    @property
    def restriction(self) -> Restriction | None:
        return next((cause for cause in self.causes if isinstance(cause, Restriction)), None)


def _reads(cause: Cause) -> Sequence[Variable]:
    return cause.parents if isinstance(cause, Condition) else cause.reads if isinstance(cause, Restriction) else [cause]


def parts_of(causes: Sequence[Cause], snapshot: Snapshot) -> list[Part]:
    groups = independent_parts({cause: _reads(cause) for cause in causes}, snapshot)
    return [Part(group, lineage([graph for cause in group for graph in _reads(cause)], snapshot)) for group in groups]


def _log_factors(problem: Problem, part: Part) -> dict[Variable, Variable]:
    snapshot, bounds = problem.snapshot, supports(problem.snapshot)
    discrete = filter(is_discrete, part.rvs)
    if endless := [rv for rv in discrete if np.isinf(bounds[snapshot.model.rvs_to_values[rv]][:2]).any()]:
        raise BridgeError(
            f"The prior with {quoted(part.named)} cannot be normalised, since it depends on {quoted(endless)}, "
            "whose values have no end. Bound that with pm.Truncated."
        )
    own = [*part.rvs, *(p for p in problem.audit.prior_potentials if p in part.causes)]
    return {f: snapshot.log_factors[f] for f in own} | {c.holds: c.log_indicator for c in part.conditions}


def _joint(problem: Problem, part: Part) -> Sample:
    return problem.joint.of(problem.joint.layout.of(part.rvs))


def prior_target(posterior: Target, part: Part) -> Target:
    problem, pins = posterior.problem, [pin for pin in posterior.constraint.pins if pin.rv in part.rvs]
    factors, runtime = _log_factors(problem, part), posterior.runtime.apart()
    return compiled_target(problem, _joint(problem, part), factors, runtime, (), np.inf, pins)


def prior_draws(part: Part, prior: Target, rng: np.random.Generator) -> Draws:
    """Independent draws where PyMC's sampler of the prior matches its density, and chains elsewhere."""
    snapshot, audit, posterior = prior.problem.snapshot, prior.problem.audit, prior.sample.rows
    reshaped = any(p in part.causes for p in audit.prior_potentials) or any(rv in audit.unproved for rv in part.rvs)
    n_forward = 0 if undrawable(part.rvs, snapshot) else MIN_PRIOR_DRAWS if reshaped else N_PRIOR_DRAWS
    forward = draw_prior(snapshot, prior.layout, n_forward, rng) if n_forward else posterior[:0]
    forward = forward[np.isfinite(forward).all(1)]
    x = prior.from_model(np.vstack([forward, posterior[:: len(posterior) // 200 + 1]]))
    usable = np.isfinite(prior.density.value(x))
    independent = usable & (np.arange(len(x)) < len(forward))
    if independent.sum() >= MIN_PRIOR_DRAWS and not reshaped:
        return Draws.of_chains(x[independent][None], prior.density)
    if not usable.any():
        raise BridgeError(f"No point was found where the prior of {quoted(part.named)} has mass. Check the model.")
    return hmc.sample(prior.density, x[usable], np.median(np.abs(x - np.median(x, 0)), 0), rng, N_HMC_DRAWS)


def integrate_prior(part: Part, target: Target, settings: Settings, rng: np.random.Generator) -> Integral | float:
    """The log mass is exact where no continuous variable is left."""
    problem = target.problem
    if all(map(is_discrete, part.rvs)):
        summation = sum_out(problem.snapshot, _log_factors(problem, part), _joint(problem, part), np.inf)
        assert summation is not None
        return float(problem.snapshot.elements(summation.log_factors().values()).sum())
    cannot = f"The prior with {quoted(part.named)} cannot be normalised"
    if flat := [rv for rv in part.rvs if rv in target.problem.audit.improper]:
        raise BridgeError(f"{cannot}, since it depends on the improper {quoted(flat)}. Use a proper prior for that.")
    prior = prior_target(target, part)
    draws = prior_draws(part, prior, rng)
    if is_improper(draws, prior.density, np.arange(draws.size)):
        raise BridgeError(f"{cannot}: it is improper. Use a proper prior, or name it in `improper`.")
    if prior.pinnable or part.restriction:
        prior = Submodels.of(prior, draws, rng).under(Constraint(prior.pinnable, part.restriction), rng)
        draws = prior.new_draws(N_RESTRICTED_DRAWS)
        if not prior.size:
            return float(draws.log_density[0])
    settings = replace(settings, method="auto", target_mcse=settings.target_mcse / 2, max_evaluations=MAX_BUDGET)
    too_hard = BridgeError(f"{cannot}: its shape is too hard to integrate. Use pm.Truncated or a built-in prior.")
    try:
        integral = integrate_target(prior, draws, settings, rng)
    except BridgeError as error:
        raise too_hard from error
    if not np.isfinite([integral.log_marginal, integral.mcse]).all():
        raise too_hard
    return integral
