"""The density that the core integrates: a problem's posterior, or part of its prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pymc_bridge.core.coordinates.bounds import Bounds
from pymc_bridge.core.coordinates.offered import Parameterisation, Parameterisations
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.model.density import CompiledDensity, build_density
from pymc_bridge.model.inference import fixed_log_likelihood
from pymc_bridge.model.layout import Layout
from pymc_bridge.model.restriction import Restriction
from pymc_bridge.model.trace import Sample
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.runtime import Runtime


@dataclass(frozen=True)
class Target:
    """Some of a model's variables as one real vector, with each periodic one held to a single period."""

    problem: Problem
    sample: Sample
    compiled: CompiledDensity | None  # None without free parameters
    runtime: Runtime
    restriction: Restriction | None = None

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
        return self._density(self.compiled)

    @property
    def parameterisations(self) -> Parameterisations:
        compiled, bounds = self.compiled, self.bounds
        assert compiled is not None

        def build(chosen: Sequence[Array | None]) -> Parameterisation:
            own = compiled.choosing(chosen)
            return Parameterisation(self._density(own), lambda x: self.from_model(own.from_model(bounds.constrain(x))))

        return Parameterisations(
            compiled.options, lambda x, option: compiled.prior_moments(bounds.constrain(x), option), build
        )

    def _density(self, compiled: CompiledDensity) -> Density:
        density = replace(self.runtime.density(compiled, compiled.has_gradient), log_factors=compiled.log_factors)
        if self.restriction:
            holds = self.restriction.test(self.layout)
            density = density.within(lambda x: holds(compiled.to_model(x)))
        return self.bounds.unconstrained(density)

    @property
    def work(self) -> int:
        return self.compiled.function.work if self.compiled else 0

    @property
    def log_factors_at_a_draw(self) -> Array:
        if self.compiled is None:
            return fixed_log_likelihood(self.problem.snapshot)
        return self.compiled.log_factors(self.sample.rows[:1])[0]

    @cached_property
    def draws(self) -> Draws:
        """The user's."""
        return Draws.of_chains(self.from_model(self.sample.x), self.density)

    def from_model(self, x: Array) -> Array:
        """From PyMC's unconstrained values to points of the density."""
        return self.bounds.unconstrain(self.bounds.wrap(x))


def posterior_target(problem: Problem, runtime: Runtime, compiled: CompiledDensity | None = None) -> Target:
    if compiled is None and problem.n_parameters:
        snapshot, options = problem.snapshot, problem.declarations.compile_kwargs
        compiled = build_density(snapshot, problem.sample.layout, snapshot.log_factors, options)
    return Target(problem, problem.sample, compiled, runtime)
