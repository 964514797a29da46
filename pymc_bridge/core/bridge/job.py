"""What an estimator works with, and the run that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.bridge.estimate import BridgeEstimate, estimate_from
from pymc_bridge.core.bridge.log_ratios import collect_log_ratios
from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.settings import Settings

# As shares of the smallest budget: a pilot on the user's draws, and one on ours.
FIRST_PILOT, LATER_PILOT = 1 / 16, 1 / 5


@dataclass(frozen=True)
class Run:
    proposal_name: str
    proposal: Proposal
    estimate: BridgeEstimate
    draws: Draws
    are_own_draws: bool
    nan_share: float
    n_nan: int
    needs_more: bool = False  # evaluations, for draws of our own
    better_draws: Draws | None = None  # which hold notable mass that the run missed


@dataclass(frozen=True)
class Job:
    density: Density
    settings: Settings
    rng: np.random.Generator
    has_funnel: bool = False  # in the coordinates in which the user sampled

    @property
    def remaining(self) -> int:
        return self.density.counter.remaining

    @property
    def first_pilot(self) -> int:
        return int(FIRST_PILOT * self.settings.min_evaluations)

    @property
    def later_pilot(self) -> int:
        return int(LATER_PILOT * self.settings.min_evaluations)

    def run(self, name: str, folds: Sequence[tuple[Proposal, Draws]], draws: Draws, own: bool, n_points: int) -> Run:
        counter, settings = self.density.counter, self.settings
        done, undefined, textbook = counter.done, counter.undefined, settings.method != "auto"
        ratios = collect_log_ratios(folds, self.density, n_points, self.rng, sobol=not textbook)
        estimate = estimate_from(ratios, textbook, settings.max_iter, settings.tol)
        n_nan = counter.undefined - undefined
        return Run(name, folds[0][0], estimate, draws, own, n_nan / (counter.done - done), n_nan)
