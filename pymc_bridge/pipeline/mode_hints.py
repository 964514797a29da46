"""Where a model's structure suggests that other modes may be."""

from functools import partial

import numpy as np

from pymc_bridge.core.density import Array
from pymc_bridge.core.integrate import ModeHints
from pymc_bridge.model import priors
from pymc_bridge.model.swaps import candidate_swaps
from pymc_bridge.pipeline.target import Target


def mode_hints(target: Target) -> ModeHints:
    return ModeHints(candidate_swaps(target.problem.snapshot, target.layout), partial(draw_starts, target))


def draw_starts(target: Target, n: int, rng: np.random.Generator) -> Array:
    return target.from_model(priors.draw_starts(target.problem.snapshot, target.sample, n, rng))
