"""The corrections that turn the integral of PyMC's density into a marginal likelihood."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.core.diagnostics import Verdict, judge_prior
from pymc_bridge.core.settings import Settings
from pymc_bridge.messages import Code, Message
from pymc_bridge.model.constants import missing_constants, ordering_constant
from pymc_bridge.model.families import family
from pymc_bridge.model.layout import quoted
from pymc_bridge.model.pins import Pin
from pymc_bridge.model.validity import Condition
from pymc_bridge.pipeline.measurement import constant_log_mass, failing_conditions, refuse_point_masses
from pymc_bridge.pipeline.prior_mass import Cause, Part, integrate_prior, parts_of
from pymc_bridge.pipeline.target import Target

# A smaller log mass is rounding, and a smaller change of a hyperprior is not worth a warning.
NO_CORRECTION, NO_TILT = 1e-7, 1e-3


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


@dataclass(frozen=True)
class Survey:
    """What is known of a model's priors before any is bridged. Its submodels share it."""

    own: Mapping[Variable, Correction | None]  # of each doubtful variable; None if no one number normalises it
    conditions: Sequence[Condition]
    missing: Mapping[Variable, float]

    @classmethod
    def of(cls, target: Target, rng: np.random.Generator) -> "Survey":
        problem = target.problem
        doubtful = [rv for rv in problem.joint.layout.shapes if rv in problem.audit.unproved or rv in problem.audit.cut]
        own = {rv: _own_constant(rv, target, rng) for rv in doubtful}
        return cls(own, list(failing_conditions(target, rng)), missing_constants(problem.snapshot))

    def given(self, pins: Sequence[Pin]) -> "Survey":
        """A variable that is fixed has no prior. The constant of one that is fixed in part is unknown."""
        whole, touched = {pin.rv for pin in pins if pin.is_whole}, {pin.rv for pin in pins}
        return Survey(
            {rv: None if rv in touched else found for rv, found in self.own.items() if rv not in whole},
            [condition for condition in self.conditions if condition.factor not in whole],
            {rv: value for rv, value in self.missing.items() if rv not in whole},
        )


def corrections(
    target: Target, settings: Settings, rng: np.random.Generator, survey: Survey | None = None
) -> list[Correction]:
    problem, snapshot = target.problem, target.problem.snapshot
    survey = (survey or Survey.of(target, rng)).given(target.constraint.pins)
    own = survey.own
    causes: list[Cause] = [rv for rv in own if own[rv] is None]
    causes += [*problem.audit.prior_potentials, *survey.conditions, *filter(None, [target.constraint.restriction])]
    parts = parts_of(causes, snapshot)
    bridged = {rv for part in parts for rv in part.rvs}  # their constants are in the mass of the part
    found = [_part_constant(part, target, settings, rng) for part in parts]
    found += [c for rv, c in own.items() if c and rv not in bridged and max(abs(c.value), c.mcse) > NO_CORRECTION]
    found += [
        Correction(f"constant of PyMC's {family(rv)} for {quoted([rv])}", value, of_prior=rv in snapshot.shapes)
        for rv, value in survey.missing.items()
        if rv not in bridged
    ]
    found += [
        Correction(f"Jacobian of the transform of {o.name!r}", o.log_jacobian, of_prior=False)
        for o in problem.observed
        if o.log_jacobian is not None
    ]
    return found + list(_rounding(target))


def _own_constant(rv: Variable, target: Target, rng: np.random.Generator) -> Correction | None:
    """What normalises one variable's prior for every value of its parents, if one number does."""
    snapshot, audit = target.problem.snapshot, target.problem.audit
    if rv in audit.unproved:
        refuse_point_masses(rv, target, rng)
    elif (value := ordering_constant(rv, snapshot)) is not None:
        return Correction(f"ordering of {quoted([rv])}", value)
    if rv in audit.periodic or (rv in audit.cut and snapshot.free_parents(rv.owner.inputs)):
        return None
    measured = constant_log_mass(rv, target, rng)
    return measured and Correction(f"prior mass of {quoted([rv])}", -measured[0], measured[1])


def _part_constant(part: Part, target: Target, settings: Settings, rng: np.random.Generator) -> Correction:
    if not part.rvs:
        value = float(target.problem.snapshot.elements(part.named).sum())
        return Correction(f"constant {quoted(part.named)}", -value)
    integral = integrate_prior(part, target, settings, rng)
    if isinstance(integral, float):
        return Correction(
            f"prior mass of {quoted(part.named)}", -integral, messages=list(_tilts(part)) * (abs(integral) > NO_TILT)
        )
    matters = abs(integral.log_marginal) > 5 * integral.mcse + NO_TILT and not part.restriction
    return Correction(
        f"prior mass of {quoted(part.named)}",
        -integral.log_marginal,
        integral.mcse,
        messages=list(_tilts(part)) if matters else [],
        verdict=judge_prior(integral.verdict, quoted(part.named)),
    )


def _tilts(part: Part) -> Iterator[Message]:
    cut = [rv for rv in part.rvs if rv in part.causes]
    if part.conditions:
        text = (
            f"the parameters of {quoted([c.factor for c in part.conditions])} are invalid for part of the prior of "
            f"{quoted(part.named)}. That part was left out, as it was by the sampler, and the rest normalised."
        )
        yield Message(Code.tilted_hyperprior, text, "Use priors that keep the parameters valid.")
    elif cut and (parents := [rv for rv in part.rvs if rv not in cut]):
        text = (
            f"{quoted(cut)} was normalised by one constant, which changes the prior of {quoted(parents)}, "
            "as it did for the sampler."
        )
        yield Message(Code.tilted_hyperprior, text, "pm.Truncated leaves the hyperprior as written.")


def _rounding(target: Target) -> Iterator[Correction]:
    """A constant that was rounded to single precision errs alike in every term."""
    if any(rv.dtype == "float32" for rv in target.problem.snapshot.model.basic_RVs):
        terms = target.log_factors_at_a_draw
        error = np.finfo("float32").eps * np.maximum(np.abs(terms), 1).sum()
        yield Correction("rounding to single precision", 0.0, float(error), of_prior=False)
