"""Hands a target to the core, with what the model's structure suggests."""

from dataclasses import replace
from functools import partial

import numpy as np

from pymc_bridge.core.density import Array
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.integrate import Integral, integrate
from pymc_bridge.core.modes.search import ModeHints
from pymc_bridge.core.settings import Settings
from pymc_bridge.model import priors
from pymc_bridge.model.swaps import candidate_swaps
from pymc_bridge.pipeline.target import Target


def integrate_target(target: Target, draws: Draws, settings: Settings, rng: np.random.Generator) -> Integral:
    settings = replace(settings, work=target.work)
    return integrate(draws, target.density, settings, mode_hints(target), rng, target.parameterisations)


def mode_hints(target: Target) -> ModeHints:
    return ModeHints(candidate_swaps(target.problem.snapshot, target.layout), partial(draw_starts, target))


def draw_starts(target: Target, n: int, rng: np.random.Generator) -> Array:
    return target.from_model(priors.draw_starts(target.problem.snapshot, target.sample, n, rng))
