"""The mass of one part of a prior, which is bridged just as the posterior is."""

from collections.abc import Mapping, Sequence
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
from pymc_bridge.model.density import build_density
from pymc_bridge.model.discrete.summation import Summation, sum_out
from pymc_bridge.model.discrete.supports import is_discrete, supports
from pymc_bridge.model.layout import quoted
from pymc_bridge.model.priors import draw_prior, independent_parts, lineage, undrawable
from pymc_bridge.model.restriction import Restriction
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.validity import Condition
from pymc_bridge.pipeline.integration import integrate_target
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.target import Target

N_PRIOR_DRAWS, MIN_PRIOR_DRAWS = 2400, 400
N_HMC_DRAWS = 128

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


def _log_factors(problem: Problem, part: Part) -> Mapping[Variable, Variable] | Summation:
    snapshot, joint = problem.snapshot, problem.joint.of(problem.joint.layout.of(part.rvs))
    own = [*part.rvs, *(p for p in problem.audit.prior_potentials if p in part.causes)]
    factors = {factor: snapshot.log_factors[factor] for factor in own}
    factors |= {condition.holds: condition.log_indicator for condition in part.conditions}
    bounds = supports(snapshot)
    if endless := [
        rv for rv in filter(is_discrete, part.rvs) if np.isinf(bounds[snapshot.model.rvs_to_values[rv]][:2]).any()
    ]:
        raise BridgeError(
            f"The prior with {quoted(part.named)} cannot be normalised, since it depends on {quoted(endless)}, "
            "whose values have no end. Bound that with pm.Truncated."
        )
    return sum_out(snapshot, factors, joint, np.inf) or factors


def summed_prior(part: Part, target: Target) -> float:
    """The log mass of a part whose variables are all discrete."""
    summation = _log_factors(target.problem, part)
    assert isinstance(summation, Summation)
    return float(sum(terms.sum() for terms in target.problem.snapshot.evaluate(list(summation.log_factors().values()))))


def prior_target(posterior: Target, part: Part) -> Target:
    problem, layout = posterior.problem, posterior.layout.of([rv for rv in part.rvs if not is_discrete(rv)])
    compiled = build_density(problem.snapshot, layout, _log_factors(problem, part), problem.declarations.compile_kwargs)
    return Target(problem, problem.sample.of(layout), compiled, posterior.runtime.apart(), part.restriction)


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
        raise BridgeError(
            f"No point was found where the prior of {quoted(part.named)} has mass. Check the restriction."
        )
    return hmc.sample(prior.density, x[usable], np.median(np.abs(x - np.median(x, 0)), 0), rng, N_HMC_DRAWS)


def integrate_prior(part: Part, target: Target, settings: Settings, rng: np.random.Generator) -> Integral:
    cannot = f"The prior with {quoted(part.named)} cannot be normalised"
    if flat := [rv for rv in part.rvs if rv in target.problem.audit.improper]:
        raise BridgeError(f"{cannot}, since it depends on the improper {quoted(flat)}. Use a proper prior for that.")
    prior = prior_target(target, part)
    draws = prior_draws(part, prior, rng)
    if is_improper(draws, prior.density, np.arange(draws.size)):
        raise BridgeError(f"{cannot}: it is improper. Use a proper prior, or name it in `improper`.")
    settings = replace(settings, method="auto", target_mcse=settings.target_mcse / 2, max_evaluations=MAX_BUDGET)
    too_hard = BridgeError(f"{cannot}: its shape is too hard to integrate. Use pm.Truncated or a built-in prior.")
    try:
        integral = integrate_target(prior, draws, settings, rng)
    except BridgeError as error:
        raise too_hard from error
    if not np.isfinite([integral.log_marginal, integral.mcse]).all():
        raise too_hard
    return integral
