"""Looks for the modes of a posterior, and keeps some draws of each. Finding no more proves nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.diagnostics import NEGLIGIBLE_LOG_SHARE
from pymc_bridge.core.draws import Draws, conditional_widths
from pymc_bridge.core.modes.clusters import MIN_DEPTH, centre, valley_depth, visited_modes
from pymc_bridge.core.modes.symmetry import Symmetry
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.numerics.optimise import laplace, maximise
from pymc_bridge.core.numerics.tempering import Schedule, temper
from pymc_bridge.core.proposals.mixture import StudentMixture
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.settings import Settings

OPTIMISER_STEPS, USUAL_STEPS = 60, 20
SEARCH_SHARE = 0.2  # of the remaining evaluations
# The proposal covers a place whose weight is at most this much above the mean, in logs.
COVERED = 3.0
# In one search: the most peaks from which chains are run, and the most of those that prove to be no mode.
MAX_FOLLOWED, MAX_FALSE_ALARMS = 8, 3
MAX_FOLLOWED_PARTS = 12
PEAK_EFFORT, PEAK_DRAWS = 1 / 3, 24
ROUGH_MARGIN = 2.0  # nats by which a rough mass may be too low
MIN_APART = 0.1  # the share of a peak's draws that must stay out of the known modes
# Peaks are followed if their mass is this share of the expected error. The rest count as error.
FOLLOWED_SHARE = 0.2
MAX_TEMPERED_SIZE = 48
# Less overlap suggests modes that no valley shows. Models with exchangeable labels have them more often.
ONE_MODE_OVERLAP, OVERLAP_BESIDE_SYMMETRY = 0.6, 0.9
PARTICLES, PARTICLE_WORK = (512, 4096), 2**26
N_REFERENCE_DRAWS = 128
TEMPERING_STEPS = 5
# The share of a proposal's training draws that come from the seeds, so that a minor mode stays covered.
SEED_SHARE = 1 / 8


class MissedPart(NamedTuple):
    """Of a density that is a sum."""

    share: float  # of the mass, by Laplace's method; NaN where that fails
    draw: Callable[[], Array]

    def converted(self, convert: Callable[[Array], Array]) -> "MissedPart":
        return MissedPart(self.share, lambda: convert(self.draw()))


@dataclass(frozen=True)
class ModeHints:
    """Where other modes may be: at images under `swaps`, or uphill from the points of `draw_starts`."""

    swaps: Sequence[sparse.csr_array] = ()
    draw_starts: Callable[[int, np.random.Generator], Array] | None = None
    missed: Sequence[MissedPart] = ()  # by the chains, the largest first
    mixture: StudentMixture | None = None  # with a component for each part of a density that is a sum

    def converted(self, convert: Callable[[Array], Array]) -> "ModeHints":
        """For other coordinates. The density decides which swaps hold there."""
        draw, missed = self.draw_starts, [part.converted(convert) for part in self.missed]
        return ModeHints(self.swaps, draw and (lambda n, rng: convert(draw(n, rng))), missed)


class Peak(NamedTuple):
    x: Array
    log_share: float  # of the mass, by Laplace's method; NaN, which is unknown, on the way down a funnel
    widths: Array


@dataclass
class Search:
    density: Density  # of the whole space
    symmetry: Symmetry | None
    hints: ModeHints
    settings: Settings
    rng: np.random.Generator
    seeds: list[Draws] = field(default_factory=list)  # none while one mode is known
    particles: Draws | None = None
    n_modes: int = 1
    unfinished: bool = False
    neglected_share: float = 0.0  # of peaks that the proposal does not cover

    def explore(
        self,
        draws: Draws,
        proposal: Proposal,
        log_marginal: float,
        error: float,
        overlap: float,
        can_temper: bool = True,
    ) -> None:
        """The first search. Tempering follows any sign of several modes, which a poor overlap is too."""
        modes = visited_modes(draws, self.density)
        least = max(np.log(FOLLOWED_SHARE * np.fmin(error, self.settings.target_mcse)), NEGLIGIBLE_LOG_SHARE)
        found = self._new_modes(modes, draws.widths, proposal, log_marginal, 1, least)
        followed = [part for part in self.hints.missed if not part.share < np.exp(least)][:MAX_FOLLOWED_PARTS]
        found += [self._as_draws(self._canonical(part.draw())) for part in followed]
        self.neglected_share += sum(part.share for part in self.hints.missed if part.share < np.exp(least))
        self.n_modes = len(modes) + len(found)
        is_poor = not overlap > (OVERLAP_BESIDE_SYMMETRY if self.symmetry else ONE_MODE_OVERLAP)
        if can_temper and (self.n_modes > 1 or is_poor):
            self.particles = self._tempered_particles(draws)
        if self.n_modes > 1 or self.particles:
            visited = list(map(self._as_draws, modes)) if can_temper else [draws]
            self.seeds, self.n_modes = [*visited, *found], max(self.n_modes, 2)

    def extend(self, draws: Draws, proposal: Proposal, log_marginal: float) -> bool:
        """Search again beside a proposal for all known modes, and say whether that found more."""
        modes, least = visited_modes(draws, self.density), np.log(FOLLOWED_SHARE * self.settings.target_mcse)
        found = self._new_modes(modes, draws.widths, proposal, log_marginal, 3, least)
        self.seeds += found
        self.n_modes, self.unfinished = max(len(modes), len(self.seeds), 2), bool(found)
        return self.unfinished

    def population(self, draws: Draws) -> Draws:
        """Points from which chains can start: the user's draws, and as many of the tempered particles or the seeds."""
        found = [self.particles] if self.particles else self.seeds
        parts = [draws, *(part[self.rng.integers(len(part), size=len(draws) // len(found))] for part in found)]
        joined = Draws.joined(parts)
        return replace(joined, chain=np.zeros(len(joined), int))[self.rng.permutation(len(joined))]

    def seed_draws(self, n_training: int) -> list[Draws]:
        """Some of every mode, to add to a mixture's training draws."""
        parts = [*self.seeds, *([self.particles] if self.particles else [])]
        return [part.thinned(int(SEED_SHARE * n_training / len(parts)) + 8) for part in parts]

    def _canonical(self, x: Array) -> Array:
        return self.symmetry.canonicalise(x) if self.symmetry else x

    def _as_draws(self, x: Array) -> Draws:
        return Draws.of_rows(x, np.zeros(len(x), int), self.density)

    def _affordable_steps(self, size: int) -> int:
        return int(SEARCH_SHARE * self.density.counter.remaining) // (1 if self.density.has_gradient else size + 1)

    def _starts(self, modes: Sequence[Array], effort: int) -> Array:
        """Images of the modes, and drawn points: fewer of each in a large model, where optimising costs more."""
        size, hints = modes[0].shape[1], self.hints
        n = min(effort * int(np.clip(1024 // size, 3, 48)), self._affordable_steps(size) // USUAL_STEPS + 1)
        images = np.array([swap @ x[len(x) // 2] for x in modes[:n] for swap in hints.swaps]).reshape(-1, size)
        drawn = images[:0] if hints.draw_starts is None else hints.draw_starts(n, self.rng)
        return np.vstack([self.rng.permutation(images)[:n], drawn])

    def _new_modes(
        self, known: Sequence[Array], widths: Array, proposal: Proposal, log_marginal: float, effort: int, least: float
    ) -> list[Draws]:
        """Draws of the modes that the proposal does not cover, unless their log share is known to be below `least`."""
        starts, smooth = self._starts(known, effort), self.density.differentiable(hmc.DIFFERENCE_STEP * widths)
        self.neglected_share = 0.0
        if not len(starts):
            return []
        ends, heights = maximise(smooth, starts, widths, OPTIMISER_STEPS, budget=self._affordable_steps(len(widths)))
        lowest = np.median(self.density.value(known[0][:16])) + 4 * NEGLIGIBLE_LOG_SHARE - 2 * len(widths)
        if not (heights > lowest).any():
            return []
        order = np.argsort(-heights)[: (heights > lowest).sum()]
        points = Draws(self._canonical(ends[order]), heights[order], None, np.zeros(len(order), int))
        # Warp-III can hide a mode behind its mirror point, but then it does integrate that mode.
        uncovered = points.x[proposal.log_ratios_at_draws(points, self.density) - log_marginal > COVERED]
        centres, hits, peaks = [centre(x, self.density) for x in known], np.zeros(len(known) + len(uncovered)), []
        for x in uncovered:
            depths = np.r_[valley_depth(self.density, x, np.array(centres)), 0]
            hits[same := (depths < MIN_DEPTH).argmax()] += 1
            if same == len(centres):
                centres.append(x)
                fit = laplace(smooth, x, widths)
                peaks.append(Peak(x, fit.log_mass - log_marginal, fit.widths))
        shares = np.exp([peak.log_share if peak.log_share < least else -np.inf for peak in peaks])
        self.neglected_share = _with_unseen(shares, hits[len(known) : len(centres)])
        peaks.sort(key=lambda peak: np.nan_to_num(-peak.log_share, nan=np.inf))
        return self._followed([peak for peak in peaks if not peak.log_share < least], known, smooth, least)

    def _followed(self, peaks: Sequence[Peak], known: Sequence[Array], smooth: Density, least: float) -> list[Draws]:
        """Run chains from each peak, and keep those that stay apart and hold some mass."""
        found: list[Draws] = []
        for n_followed, peak in enumerate(peaks):
            if len(found) == MAX_FOLLOWED or n_followed - len(found) == MAX_FALSE_ALARMS:
                break
            draws = hmc.sample(self.density, peak.x[None], peak.widths, self.rng, PEAK_DRAWS, PEAK_EFFORT)
            x = self._canonical(draws.x)
            apart = _is_apart(x, peak.x, [*known, *(mode.x for mode in found)])
            centres = np.array([centre(mode, self.density) for mode in known])
            if (
                apart.mean() < MIN_APART
                or (valley_depth(self.density, centre(x[apart], self.density), centres) < MIN_DEPTH).any()
            ):
                continue
            largest = max(_rough_log_mass(mode, smooth) for mode in known)
            if not np.isnan(peak.log_share) or _rough_log_mass(x[apart], smooth) - largest > least - ROUGH_MARGIN:
                found.append(Draws.of_rows(x[apart], draws.chain[apart], self.density))
        return found

    def _tempered_particles(self, draws: Draws) -> Draws | None:
        """From independent logistic variables that are as wide as the prior."""
        if self.hints.draw_starts is None or draws.size > MAX_TEMPERED_SIZE:
            return None
        starts = self.hints.draw_starts(N_REFERENCE_DRAWS, self.rng)
        low, high = np.nanquantile(np.where(np.isfinite(starts), starts, np.nan), [0.1, 0.9], axis=0)
        centre, scale = (low + high) / 2, np.maximum((high - low) / 4, draws.widths)

        def evaluate(x: Array, with_gradient: bool) -> tuple[Array, Array]:
            z = np.abs(x - centre) / scale
            return -(z + 2 * np.log1p(np.exp(-z))).sum(1), np.tanh((centre - x) / (2 * scale)) / scale

        affordable = min(PARTICLES[1], self.settings.max_evaluations // 256)
        n = min(max(PARTICLE_WORK // (self.settings.work * draws.size), PARTICLES[0]), max(affordable, 64))
        x = centre + scale * special.logit(self.rng.random((n, draws.size)))
        kernel = hmc.Kernel(scale, max_integration_steps=TEMPERING_STEPS)
        schedule = Schedule(kept_share=0.7, n_moves=1 if self.density.has_gradient else TEMPERING_STEPS)
        particles = temper(x, Density(evaluate, True), self.density, kernel, schedule, self.rng)
        return None if particles is None else self._as_draws(self._canonical(particles.x))


def _is_apart(x: Array, peak: Array, others: Sequence[Array]) -> Array:
    """Which of a peak's draws stayed out of the other modes."""
    apart = np.ones(len(x), bool)
    for other in others:
        axis = (peak - other.mean(0)) / (other.var(0) + 1e-300)
        apart &= x @ axis > np.quantile(other @ axis, 0.999)
    return apart


def _rough_log_mass(x: Array, density: Density) -> float:
    """Height times conditional widths. Its bias is alike for the modes of one model."""
    values, scores = density(x[:: len(x) // 64 + 1], True)
    return float(np.median(values) + np.log(conditional_widths(np.nan_to_num(scores))).sum())


def _with_unseen(shares: Array, hits: Array) -> float:
    """The mass of some peaks, and of those like them that no start reached, whose number is that of Chao (1984)."""
    once, twice = np.sum(hits == 1), np.sum(hits == 2)
    return float(shares.sum() + shares[hits == 1].sum() * max(once - 1, 0) / (2 * twice + 2))
