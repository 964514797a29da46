"""Hands a target to the core, with what the model's structure suggests."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pymc_bridge.core.budget import integrate_within_limit
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.integrate import Integral
from pymc_bridge.core.modes.parts import with_parts
from pymc_bridge.core.modes.search import ModeHints
from pymc_bridge.core.settings import Settings
from pymc_bridge.pipeline.target import Target

N_STATE_DRAWS = 256


def integrate_target(
    target: Target, draws: Draws | Callable[[int], Draws], settings: Settings, rng: np.random.Generator
) -> Integral:
    """`draws` are evaluated already, or are a function of the evaluations that they may take."""
    settings = replace(settings, work=target.work, frugal_budgets=target.frugal_budgets)
    draws_of = draws if callable(draws) else lambda at_most: draws
    hints = mode_hints(target)
    if target.compiled and target.compiled.states:
        hints = _with_states(hints, target, draws_of(N_STATE_DRAWS).thinned(N_STATE_DRAWS), rng)
    return integrate_within_limit(draws_of, target.density, settings, hints, rng, target.parameterisations)


def mode_hints(target: Target) -> ModeHints:
    return ModeHints(target.swaps, target.draw_starts)


def _with_states(hints: ModeHints, target: Target, draws: Draws, rng: np.random.Generator) -> ModeHints:
    compiled, statistics = target.compiled, target.density.statistics
    assert compiled and compiled.states and statistics
    shares = compiled.states.split(statistics(draws.x)).parts
    hints = with_parts(hints, draws, lambda part: target.density_of(replace(compiled, part=part)), shares, rng)
    return hints if compiled.states.parts_add_up else replace(hints, mixture=None)
