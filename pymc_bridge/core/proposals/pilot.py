"""Chooses a proposal by small pilot runs, whose points never enter the estimate and so cannot bias it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.bridge.estimate import BridgeEstimate, estimate_from
from pymc_bridge.core.bridge.log_ratios import collect_log_ratios
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.candidates import Candidate
from pymc_bridge.core.proposals.proposal import Proposal

MIN_POINTS, MIN_DRAWS = 128, 192
# A unit variance that ends the search for a better proposal: for each parameter, and at most. It grows faster
# beyond six parameters, where fitting a flow starts to take longer than the run that it would shorten.
GOOD_PER_PARAMETER, GOOD_IN_ALL = 0.004, 1.0
PREFERRED_OVERLAP = 0.6
RISKY_SIZE, MAX_RISK = 15, 4.0
# Weights above the first are rare among a pilot's points. The bridge itself caps those above the second.
BULK_WEIGHT, MAX_WEIGHT = 5.0, 50.0
MAX_WITNESSES, MAX_WITNESS_ELEMENTS = 2048, 2**19


@dataclass(frozen=True)
class Pilot:
    candidate: Candidate
    proposal: Proposal  # fitted to all but the first fold of the draws
    estimate: BridgeEstimate
    log_ratios_at_draws: Array  # as many as could be had, since large weights are rare
    overhead: float = 1.0  # evaluations spent over those planned: far points are tested for rounding noise

    @property
    def unit_variance(self) -> float:
        """The squared error times the evaluations that it took. The draws add the weights that few points reach."""
        estimate = self.estimate
        weights = np.exp(np.minimum(self.log_ratios_at_draws - estimate.log_marginal, np.log(MAX_WEIGHT)))
        bulk = estimate.optimal.mcse**2 * estimate.n_points / self.candidate.full_run_gain
        return (
            float(np.nan_to_num(bulk + np.maximum(weights - BULK_WEIGHT, 0).mean(), nan=np.inf)) * self.candidate.cost
        )

    @property
    def risk(self) -> float:
        """A flow for more coordinates has lighter tails, and so more rare weights than a pilot shows."""
        return self.unit_variance * min(1 + (len(self.proposal.globals) or self.proposal.size) / RISKY_SIZE, MAX_RISK)

    @property
    def is_preferred(self) -> bool:
        return self.candidate.follows_density and self.estimate.overlap > PREFERRED_OVERLAP


def run_pilots(
    candidates: Iterable[Candidate], draws: Draws, density: Density, budget: int, rng: np.random.Generator
) -> list[Pilot]:
    """The best first. One that follows the density is preferred, since another can beat it only by missing a tail."""
    pilots: list[Pilot] = []
    for candidate in candidates:
        if not candidate.follows_density and any(pilot.is_preferred for pilot in pilots):
            break
        pilots.append(run_pilot(candidate, fit_without(candidate, draws, 0), draws, density, budget, rng))
        if pilots[-1].risk < min(GOOD_PER_PARAMETER * draws.size * max(draws.size / 6, 1), GOOD_IN_ALL):
            break
    return ranked(pilots)


def ranked(pilots: Iterable[Pilot]) -> list[Pilot]:
    return sorted(pilots, key=lambda pilot: (not pilot.is_preferred, pilot.risk))


def run_pilot(
    candidate: Candidate, proposal: Proposal, draws: Draws, density: Density, budget: int, rng: np.random.Generator
) -> Pilot:
    # Control variates need the larger number, which a costly candidate cannot afford.
    n_points = max(budget // candidate.cost, MIN_POINTS * (2 if candidate.cost <= 16 else 1))
    held_out = draws.fold(0, candidate.n_folds).thinned(max(n_points // 3, MIN_DRAWS))
    before = density.counter.done
    estimate = estimate_from(collect_log_ratios([(proposal, held_out)], density, n_points, rng))
    planned = (estimate.n_points + len(held_out)) * candidate.cost - len(held_out)
    overhead, log_ratios = max((density.counter.done - before) / planned, 1.0), estimate.ratios.posterior
    if candidate.hierarchy is None:  # its weights then cost no evaluation, and a mirror image only halves a large one
        parts = [draws.fold(0, candidate.n_folds), *candidate.witnesses]
        witnesses = Draws.joined(
            [part.thinned(min(MAX_WITNESSES, MAX_WITNESS_ELEMENTS // draws.size)) for part in parts]
        )
        log_ratios = proposal.unaveraged_log_ratios(witnesses) - np.log(candidate.cost)
    return Pilot(candidate, proposal, estimate, log_ratios, overhead)


def fit_without(candidate: Candidate, draws: Draws, fold: int) -> Proposal:
    return candidate.fit(draws.outside_fold(fold, candidate.n_folds, candidate.max_training))
