"""Integrates a density within a limit on evaluations, with the estimator that the limit and their cost allow."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from pymc_bridge.core.bridge.frugal import frugal_bridge
from pymc_bridge.core.coordinates.offered import Parameterisations
from pymc_bridge.core.counter import OutOfEvaluationsError
from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.integrate import Integral, integrate
from pymc_bridge.core.modes.search import ModeHints
from pymc_bridge.core.settings import MIN_BUDGETS, Settings
from pymc_bridge.errors import BridgeError

# What a frugal run spends: at the default target, and at least.
FRUGAL_BUDGET, MIN_FRUGAL_BUDGET = 3800, 950
# The share of the evaluations that the user's draws may take, in a frugal run and in any other.
FRUGAL_DRAWS_SHARE, DRAWS_SHARE = 0.08, 1 / 3
# For what a caller evaluates afterwards.
KEPT_BACK = 8


def integrate_within_limit(
    draws_of: Callable[[int], Draws],
    density: Density,
    settings: Settings,
    hints: ModeHints,
    rng: np.random.Generator,
    offered: Parameterisations | None = None,
) -> Integral:
    """`draws_of` gives the user's draws for at most so many evaluations."""
    counter, is_auto = density.counter, settings.method == "auto"
    total = min(counter.remaining, settings.max_evaluations) - KEPT_BACK
    wanted = np.clip(
        FRUGAL_BUDGET * (Settings.target_mcse / settings.target_mcse) ** 2, MIN_FRUGAL_BUDGET, FRUGAL_BUDGET
    )
    is_tight, frugal_rng = total < 2 * MIN_BUDGETS[0], rng.spawn(1)[0]

    def frugal(budget: float, is_last_resort: bool) -> Integral:
        with counter.allowing(budget):
            counter.plan(counter.remaining)
            estimator = partial(frugal_bridge, is_last_resort=is_last_resort)
            draws = draws_of(int(FRUGAL_DRAWS_SHARE * budget))
            return integrate(draws, density, settings, hints, frugal_rng, offered, estimator)

    with counter.allowing(total):
        if is_auto and settings.frugal_budgets and not is_tight:
            with suppress(OutOfEvaluationsError):
                if not (first := frugal(settings.frugal_budgets * wanted, False)).run.needs_more:
                    return first
        if not (is_auto and is_tight):
            with suppress(OutOfEvaluationsError), counter.allowing(counter.remaining - is_auto * FRUGAL_BUDGET):
                return integrate(draws_of(int(DRAWS_SHARE * counter.remaining)), density, settings, hints, rng, offered)
        if is_auto:
            with suppress(OutOfEvaluationsError):
                return frugal(total if is_tight else FRUGAL_BUDGET, True)
    raise too_few_evaluations(settings)


def too_few_evaluations(settings: Settings) -> BridgeError:
    return BridgeError(
        f"max_evaluations={settings.max_evaluations:,} is too few for an estimate and its checks on this posterior. "
        "Raise it tenfold."
    )
