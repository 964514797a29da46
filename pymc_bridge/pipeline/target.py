"""The density that the core integrates: a problem's posterior, or part of its prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from pytensor.graph import Variable
from scipy import sparse

from pymc_bridge.core.coordinates.bounds import Bounds
from pymc_bridge.core.coordinates.offered import Parameterisation, Parameterisations
from pymc_bridge.core.counter import Paced
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws, evenly
from pymc_bridge.core.settings import MAX_FRUGAL_SIZE, SLOW_WORK
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.density import CompiledDensity, build_density
from pymc_bridge.model.discrete.states import States
from pymc_bridge.model.discrete.summation import Summation, sum_out
from pymc_bridge.model.layout import Layout, quoted
from pymc_bridge.model.pins import Pin, with_switches
from pymc_bridge.model.priors import draw_starts
from pymc_bridge.model.restriction import Restriction
from pymc_bridge.model.swaps import candidate_swaps
from pymc_bridge.model.trace import Sample
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.runtime import Runtime

# Where a discrete variable has too many values to sum them all, the sum extends this many ranges beyond its draws.
FIRST_REACH = 1.0
N_VERIFIED, SAME_DENSITY = 24, 1e-6


@dataclass(frozen=True)
class Constraint:
    """What makes a submodel of a model."""

    pins: Sequence[Pin] = ()
    restriction: Restriction | None = None


@dataclass(frozen=True)
class Target:
    """Some of a model's continuous variables as one real vector, with each periodic one held to a single period."""

    problem: Problem
    sample: Sample
    compiled: CompiledDensity | None  # None without free parameters
    runtime: Runtime
    reach: float = FIRST_REACH
    pinnable: Sequence[Pin] = ()  # the last extra inputs of `compiled` switch these on

    was_sampled: ClassVar[bool] = True  # by the user

    @property
    def constraint(self) -> Constraint:
        return Constraint()

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def layout(self) -> Layout:
        return self.sample.layout

    @cached_property
    def bounds(self) -> Bounds:
        periodic = self.layout.columns([rv for rv in self.problem.audit.periodic if rv in self.layout.shapes])
        return Bounds.one_period(self.sample.x if periodic.size else np.zeros((1, self.layout.size)), periodic)

    @cached_property
    def density(self) -> Density:
        assert self.compiled is not None
        return self.density_of(self.compiled)

    @property
    def parameterisations(self) -> Parameterisations | None:
        compiled, bounds = self.compiled, self.bounds
        assert compiled is not None

        def build(chosen: Sequence[Array | None]) -> Parameterisation:
            own = compiled.choosing(chosen)
            convert = self.runtime.counted(own.from_model)
            return Parameterisation(
                self.density_of(own), lambda x: self.from_model(convert(bounds.constrain(x))), chosen
            )

        moments = self.runtime.counted(compiled.prior_moments)
        return Parameterisations(compiled.options, lambda x, option: moments(bounds.constrain(x), option), build)

    def density_of(self, compiled: CompiledDensity) -> Density:
        density = self.runtime.density(compiled, compiled.has_gradient)
        density.log_factors = Paced(compiled.log_factors, self.runtime.counter)
        density.statistics = self.runtime.counted(compiled.state_statistics) if compiled.states else None
        return self.bounds.unconstrained(density)

    @cached_property
    def summation(self) -> Summation | None:
        """That of the whole model's discrete variables."""
        return sum_out(self.problem.snapshot, self.problem.snapshot.log_factors, self.problem.joint, self.reach)

    @property
    def states(self) -> States | None:
        return self.compiled.states if self.compiled else self.summation.states if self.summation else None

    @property
    def work(self) -> int:
        return self.compiled.function.work if self.compiled else 0

    @property
    def is_slow(self) -> bool:
        is_costly = self.compiled is not None and (self.compiled.function.runs_python or self.work > SLOW_WORK)
        return is_costly and self.layout.size <= MAX_FRUGAL_SIZE

    @property
    def frugal_budgets(self) -> int:
        return int(self.is_slow)

    def with_reach(self, reach: float) -> "Target":
        return posterior_target(self.problem, self.runtime, reach=reach)

    @property
    def log_factors_at_a_draw(self) -> Array:
        if self.compiled is None:
            factors = self.summation.log_factors() if self.summation else self.problem.snapshot.log_factors
            return self.problem.snapshot.elements(factors.values())
        return self.runtime.counted(self.compiled.log_factors)(self.sample.rows[:1])[0]

    @cached_property
    def draws(self) -> Draws:
        """The user's."""
        return Draws.of_rows(self.from_model(self.sample.rows), self.sample.chain_of_rows, self.density)

    def some_draws(self, at_most: int) -> Draws:
        """As many as so many evaluations give. The sampler's own log densities are free, if they prove to be ours."""
        if at_most >= len(self.sample.rows):
            return self.draws
        x, chain, stored = self.from_model(self.sample.rows), self.sample.chain_of_rows, self.stored_log_density
        if stored is not None:
            rows = evenly(len(x), N_VERIFIED)
            ours = self.density.value(x[rows])
            for sign in (1, -1):
                if np.ptp(gaps := ours - sign * stored[rows] - self.bounds.log_jacobian(x[rows])) < SAME_DENSITY:
                    return Draws(x, sign * stored + gaps.mean() + self.bounds.log_jacobian(x), None, chain)
        return Draws.of_some_rows(x, chain, self.density, at_most)

    @property
    def stored_log_density(self) -> Array | None:
        """The sampler's, without the Jacobian of periodic variables."""
        stored = self.sample.stored_log_density
        return None if stored is None or not np.isfinite(stored).all() or self.problem.distorted else stored

    @cached_property
    def swaps(self) -> list[sparse.csr_array]:
        return candidate_swaps(self.problem.snapshot, self.layout)

    def draw_starts(self, n: int, rng: np.random.Generator) -> Array:
        return self.from_model(draw_starts(self.problem.snapshot, self.sample, n, rng))

    def from_model(self, x: Array) -> Array:
        """From PyMC's unconstrained values to points of the density."""
        return self.bounds.unconstrain(self.bounds.wrap(x))


def posterior_target(
    problem: Problem,
    runtime: Runtime,
    extra_inputs: Sequence[Variable] = (),
    reach: float = FIRST_REACH,
    pinnable: Sequence[Pin] = (),
) -> Target:
    if flat := [pin.rv for pin in pinnable if pin.rv in problem.audit.improper]:
        raise BridgeError(
            f"The prior of {quoted(list(dict.fromkeys(flat)))} is improper, so no Bayes factor tests a value of it. "
            "Use a proper one."
        )
    if not problem.n_parameters:
        return Target(problem, problem.sample, None, runtime, reach)
    return compiled_target(problem, problem.joint, problem.snapshot.log_factors, runtime, extra_inputs, reach, pinnable)


def compiled_target(
    problem: Problem,
    joint: Sample,
    factors: Mapping[Variable, Variable],
    runtime: Runtime,
    extra_inputs: Sequence[Variable],
    reach: float,
    pinnable: Sequence[Pin],
) -> Target:
    """That of some log factors, whose variables `joint` has."""
    factors, switches = with_switches(factors, pinnable)
    snapshot, sample, extra_inputs = problem.snapshot, joint.continuous, [*extra_inputs, *switches]
    summed = sum_out(snapshot, factors, joint, reach, extra_inputs) or factors
    compiled = build_density(snapshot, sample.layout, summed, problem.declarations.compile_kwargs, extra_inputs)
    return Target(problem, sample, compiled, runtime, reach, pinnable)


def target_with(
    problem: Problem, runtime: Runtime, compiled: CompiledDensity | None, pinnable: Sequence[Pin] = ()
) -> Target:
    """A posterior whose density may have been built already."""
    if compiled is None:
        return posterior_target(problem, runtime, pinnable=pinnable)
    return Target(problem, problem.sample, compiled, runtime, pinnable=pinnable)
