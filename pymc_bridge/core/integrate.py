"""The integral of a density over all of its modes, with a verdict."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pymc_bridge.core.bridge.adaptive import adaptive_bridge, follows_funnel
from pymc_bridge.core.bridge.estimate import BridgeEstimate
from pymc_bridge.core.bridge.job import Job, Run
from pymc_bridge.core.bridge.log_ratios import log_ratios_at_draws
from pymc_bridge.core.bridge.textbook import textbook_bridge
from pymc_bridge.core.coordinates.funnels import possible_funnels, straighten
from pymc_bridge.core.coordinates.offered import Parameterisation, Parameterisations, choose_coordinates
from pymc_bridge.core.counter import OutOfEvaluationsError
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.diagnostics import Diagnostics, Verdict, has_biased_score, judge, ratios_differ
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.means import Means, posterior_means
from pymc_bridge.core.modes.census import Census, mode_shares
from pymc_bridge.core.modes.search import ModeHints, Search
from pymc_bridge.core.modes.symmetry import find_symmetry
from pymc_bridge.core.numerics.statistics import pareto_k, r_hat
from pymc_bridge.core.settings import Settings

N_CHECKED_DRAWS = 256


@dataclass(frozen=True)
class Integral:
    run: Run
    diagnostics: Diagnostics
    n_copies: int  # of the part that was integrated, by symmetry
    neglected_share: float
    census: Census
    foreign_draws: bool  # whether the user's draws are not of the posterior
    means: Means | None  # of the density's statistics

    @property
    def estimate(self) -> BridgeEstimate:
        return self.run.estimate

    def total(self, log_value: float, error: float) -> tuple[float, float]:
        """From an estimate for one copy to one for the whole space."""
        return log_value + float(np.log(self.n_copies)), float(np.hypot(error, self.neglected_share))

    @property
    def log_marginal(self) -> float:
        return self.total(self.estimate.log_marginal, 0)[0]

    @property
    def mcse(self) -> float:
        return self.total(0, self.estimate.mcse)[1]

    @property
    def path(self) -> Array:
        return self.estimate.optimal.path + np.log(self.n_copies)

    @property
    def n_own_draws(self) -> int:
        return len(self.run.draws) if self.run.are_own_draws else 0

    @property
    def statistics(self) -> dict[str, Any]:
        """The diagnostics that users see."""
        estimate = self.estimate
        return {
            "converged": self.diagnostics.converged,
            "n_iter": self.diagnostics.n_iter,
            "n_modes": self.census.n_modes,
            "n_own_draws": self.n_own_draws,
            "n_nan": self.run.n_nan,
            "overlap": estimate.overlap,
            "pareto_k_proposal": estimate.weights.pareto_k,
            "pareto_k_posterior": pareto_k(-estimate.ratios.posterior),
            "weight_ess": estimate.weights.ess,
            "largest_weight": estimate.weights.largest_share,
        }

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.diagnostics, of_user_draws=not self.run.are_own_draws)


def integrate(
    draws: Draws,
    density: Density,
    settings: Settings,
    hints: ModeHints,
    rng: np.random.Generator,
    offered: Parameterisations | None = None,
    frugal: Callable[[Draws, Search, Job], Run] | None = None,
) -> Integral:
    """A `frugal` estimator replaces the method's, and cannot afford a change of coordinates or tests of noise."""
    textbook, draws = settings.method != "auto", draws.moving_chains()
    chosen = choose_coordinates(draws, offered) if offered and not (textbook or frugal) else None
    if chosen:
        draws, density, hints = _converted(draws, hints, chosen)
    hidden_funnel = None if textbook else next(possible_funnels(draws), None)
    if hidden_funnel and not frugal and not follows_funnel(hidden_funnel, draws, Job(density, settings, rng)):
        draws, density, hints = _converted(draws, hints, straighten(draws, density))
    density = density if frugal else density.guarded(draws.x, draws.log_density)
    symmetry = find_symmetry(draws, density, hints.swaps)
    cell_density, cells, n_copies = density, np.zeros(len(draws), int), 1
    if symmetry is not None:
        cell_density, cells, n_copies = density.within(symmetry.inside), symmetry.cell(draws.x), len(symmetry)
        draws = Draws.of_rows(symmetry.canonicalise(draws.x), draws.chain, density)
    search = Search(density, symmetry, hints, settings, rng)
    job = Job(cell_density, settings, rng, bool(chosen or hidden_funnel or (frugal and offered and offered.options)))
    run = (frugal or (textbook_bridge if textbook else adaptive_bridge))(draws, search, job)
    found = replace(
        run.estimate.diagnostics,
        unfinished_search=search.unfinished,
        neglected_share=search.neglected_share,
        needs_more_evaluations=run.needs_more,
        fitted_to_same_draws=not settings.split,
    )
    biased_score = has_biased_score(draws.thinned(1000), cell_density)
    if textbook and not run.are_own_draws:
        found = replace(found, r_hat=r_hat(draws.x, draws.chain), biased_score=biased_score)
    shares, labels, foreign = np.ones(1), np.zeros(len(draws), int), biased_score
    with suppress(OutOfEvaluationsError):  # these only describe the user's draws
        foreign = foreign or (run.are_own_draws and _differ_from_ours(draws, run, cell_density))
        if search.seeds and not frugal:
            shares, labels = mode_shares(draws, run.draws, run.proposal, cell_density, density, rng)
    census = Census.of(shares, labels, cells, n_copies)
    means = posterior_means(run, cell_density, symmetry, rng) if density.statistics else None
    return Integral(run, found, n_copies, search.neglected_share, census, foreign, means)


def _converted(draws: Draws, hints: ModeHints, new: Parameterisation) -> tuple[Draws, Density, ModeHints]:
    return Draws.of_rows(new.convert(draws.x), draws.chain, new.density), new.density, hints.converted(new.convert)


def _differ_from_ours(draws: Draws, run: Run, density: Density) -> bool:
    sample, estimate = draws.thinned(N_CHECKED_DRAWS), run.estimate
    theirs = log_ratios_at_draws(run.proposal, sample, density) - estimate.log_marginal, sample.chain
    ours = estimate.ratios.posterior.ravel() - estimate.log_marginal, estimate.ratios.chain.ravel()
    return ratios_differ(theirs, ours)
