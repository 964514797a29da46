"""Collects the log ratios of fitted proposals, batch by batch."""

from collections.abc import Sequence

import numpy as np

from .bridge import LogRatios
from .density import Array, Density, batches
from .draws import Draws
from .proposal import Proposal
from .reference import shifted_sobol

# Fewer independent sets give too rough an estimate of the proposal side's error.
N_SETS = 32


def collect(
    folds: Sequence[tuple[Proposal, Draws]],
    density: Density,
    n_points: int,
    rng: np.random.Generator,
    n_sets: int = N_SETS,
    sobol: bool = True,
) -> LogRatios:
    """Weigh each fold's held-out draws, and about `n_points` proposal points in all."""
    per_set = 2 ** int(np.log2(max(n_points // n_sets, 1))) if sobol else 1
    sets_per_fold = max(n_points // per_set, n_sets if sobol else 2) // len(folds)
    n_draws = min(len(draws) for _, draws in folds)
    posterior, proposal = [], []
    for fitted, draws in folds:
        uniforms = np.empty((sets_per_fold, 0))
        if sobol:
            uniforms = shifted_sobol(sets_per_fold, per_set, fitted.reference.n_uniforms, rng)
            uniforms = uniforms.reshape(sets_per_fold * per_set, -1)
        posterior.append(_weigh_draws(fitted, draws[:n_draws], density))
        proposal.append(_weigh_points(fitted, uniforms, density, rng).reshape(sets_per_fold, per_set))
    chain = np.array([draws.chain[:n_draws] for _, draws in folds])
    return LogRatios(np.array(posterior), chain, np.array(proposal))


def _weigh_draws(proposal: Proposal, draws: Draws, density: Density) -> Array:
    parts = batches(len(draws), proposal.footprint)
    return np.concatenate(density.map(lambda rows: proposal.weigh_draws(draws[rows], density), parts))


def _weigh_points(proposal: Proposal, uniforms: Array, density: Density, rng: np.random.Generator) -> Array:
    def weigh(job: tuple[slice, np.random.Generator]) -> Array:
        return proposal.weigh_reference(proposal.reference.sample(uniforms[job[0]], job[1]), density)

    parts = batches(len(uniforms), proposal.footprint)
    return np.concatenate(density.map(weigh, zip(parts, rng.spawn(len(parts)), strict=True)))
