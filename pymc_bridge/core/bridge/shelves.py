"""Measures the mass that both sides of a bridge missed, on a low shelf or in a thin arm of a few coordinates.

Chains seldom find such a place. A mixture that is refitted to a power of the density spreads over it, as in
population Monte Carlo (Cappé et al. 2008), and importance weights then give its mass.
"""

from dataclasses import replace

import numpy as np

from pymc_bridge.core.bridge.job import Job, Run
from pymc_bridge.core.density import Array, Density, batches
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.statistics import resample
from pymc_bridge.core.proposals.maps.base import ScoredPoints
from pymc_bridge.core.proposals.mixture import fit_mixture
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.settings import AIM

MAX_SIZE = 10
POWER = 0.3
N_ROUNDS, N_COUNTED_ROUNDS = 4, 2
POINTS_PER_ROUND = (256, 1024)


def with_unreached_mass(run: Run, cost: int, job: Job) -> Run:
    """It is the mass above the highest multiple of the proposal that a point showed, less what the draws show there."""
    proposal, estimate = run.proposal, run.estimate
    highest = estimate.ratios.proposal.max()
    if not len(proposal.globals):  # a ratio is at most twice its mean with the mirror point's
        proposal, highest, cost = proposal.as_marginal(), highest + np.log(2), 1
    n_points = int(np.clip(job.settings.min_evaluations // (N_ROUNDS * cost), *POINTS_PER_ROUND))
    if len(proposal.globals) > MAX_SIZE or 2 * N_ROUNDS * n_points * cost > job.remaining:
        return run
    theta, rounds = run.draws.thinned(POINTS_PER_ROUND[1]).x[:, proposal.globals], []
    for _ in range(N_ROUNDS):
        theta, log_mixture, log_weights = _weighted_points(proposal, theta, n_points, job.density, job.rng)
        rounds.append((theta, log_mixture, log_weights))
        flattened = POWER * (log_weights + log_mixture) - log_mixture
        # Clipped weights keep a few points from becoming the whole of the next mixture.
        theta = theta[resample(np.minimum(flattened, np.sort(flattened)[-int(np.sqrt(n_points))]), job.rng)]
    theta, log_mixture, log_weights = map(np.concatenate, zip(*rounds[-N_COUNTED_ROUNDS:], strict=True))
    above = _share_above(highest, log_weights + log_mixture - proposal.marginal.log_density(theta))
    shown = _share_above(highest, estimate.ratios.posterior).mean()
    unreached = float(np.fmax(np.mean(np.exp(log_weights - estimate.log_marginal) * above) - shown, 0))
    run = replace(run, estimate=replace(estimate, unreached_share=unreached))
    if unreached < AIM * job.settings.target_mcse:
        return run
    return replace(run, better_draws=_completed(theta[resample(log_weights, job.rng)], proposal, job))


def _completed(theta: Array, proposal: Proposal, job: Job) -> Draws:
    inputs = job.rng.standard_normal((len(theta), proposal.size - theta.shape[1]))
    x = proposal.completed(theta, np.zeros(len(theta)), inputs)[0]
    draws = Draws.of_rows(x, np.zeros(len(x), int), job.density)
    return draws[np.isfinite(draws.log_density)]


def _weighted_points(
    proposal: Proposal, fitted_to: Array, n_points: int, density: Density, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Globals from a mixture, its log density there, and their log weights."""
    mixture = fit_mixture(ScoredPoints(fitted_to, np.zeros_like(fitted_to)), 1)
    wide = replace(proposal, marginal=mixture)
    z = rng.standard_normal((n_points, wide.n_inputs))
    log_weights = density.map(
        lambda rows: wide.log_ratios_at_points(z[rows], density), batches(n_points, wide.footprint)
    )
    return *mixture.sample(z[:, : mixture.n_inputs]), np.concatenate(log_weights)


def _share_above(level: float, log_ratios: Array) -> Array:
    """Of the density at each point."""
    return np.nan_to_num(-np.expm1(np.minimum(level - log_ratios, 0)))
