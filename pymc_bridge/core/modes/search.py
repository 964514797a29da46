"""Looks for modes that no chain visited. Finding none proves nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.bridge.adaptive import Run
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.partition import MIN_DEPTH, valley_depth
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.numerics.optimise import laplace, maximise

OPTIMISER_STEPS = 60
# Proposal points that weigh at most this much (in logs) more than usual integrate a place well.
COVERED = 3.0
# A peak with less of the mass than this, in logs, cannot show in the result.
NEGLIGIBLE_SHARE = -12.0
MAX_LAPLACE = 1500
MAX_FALSE_ALARMS = 2


@dataclass(frozen=True)
class Search:
    density: Density  # of the whole space
    canonicalise: Callable[[Array], Array]  # takes points to the one cell that is integrated
    runs: Sequence[Run]
    known: Sequence[Array]  # draws of each mode so far
    widths: Array

    def new_modes(self, starts: Array, room: int, rng: np.random.Generator) -> list[Draws]:
        """Draws of the modes that are uphill from `starts`, stopping at one more than `room`."""
        smooth = self.density.differentiable(hmc.DIFFERENCE_STEP * self.widths)
        peaks, heights = maximise(smooth, starts, self.widths, OPTIMISER_STEPS)
        order = np.argsort(-heights)[: np.isfinite(heights).sum()]
        if not order.size:
            return []
        peaks, heights = self.canonicalise(peaks[order]), heights[order]
        lowest = np.median(self.density.value(self.known[0][:16])) + 4 * NEGLIGIBLE_SHARE - 2 * len(self.widths)
        landmarks, false_alarms = [x.mean(0) for x in self.known], 0
        found: list[Draws] = []
        for peak in peaks[(heights > lowest) & (self._excess(peaks) > COVERED)]:
            if any(valley_depth(self.density, peak, mark) < MIN_DEPTH for mark in landmarks):
                continue
            landmarks.append(peak)
            log_mass, widths = laplace(smooth, peak, self.widths) if len(peak) <= MAX_LAPLACE else (np.inf, self.widths)
            if not log_mass - max(run.estimate.log_marginal for run in self.runs) > NEGLIGIBLE_SHARE:
                continue
            x = self.canonicalise((draws := hmc.sample(self.density, peak[None], widths, rng)).x)
            new = self._is_new(x, peak, found)
            if new.mean() > 0.1:
                found.append(Draws.of_rows(x[new], draws.chain[new], self.density))
            else:  # the chains moved to a known mode, so the peak is part of it
                false_alarms += 1
            if len(found) > room or false_alarms == MAX_FALSE_ALARMS:
                break
        return found

    def _excess(self, x: Array) -> Array:
        """The log weight that the best-placed proposal would give to each point."""
        points = Draws(x, self.density.value(x), None, np.zeros(len(x), int))
        weights = [
            run.proposal.log_ratios_at_draws(points, self.density) - run.estimate.log_marginal for run in self.runs
        ]
        # Warp-III can hide a mode behind its mirror point, but then it does integrate that mode.
        return np.min(weights, axis=0)

    def _is_new(self, x: Array, peak: Array, found: list[Draws]) -> Array:
        """Which of a peak's draws stayed out of the modes that are known."""
        others = [*self.known, *(draws.x for draws in found)]
        new = np.ones(len(x), bool)
        for other in others:
            axis = (peak - other.mean(0)) / (other.var(0) + 1e-300)
            new &= x @ axis > np.quantile(other @ axis, 0.999)
        return new
