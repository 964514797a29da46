"""Collects the log ratios of fitted proposals, batch by batch."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from .bridge import LogRatios
from .controls import Controls
from .density import Array, Density, batches
from .draws import Draws
from .proposal import Proposal
from .reference import MAX_SOBOL, normal_points, sobol_sets

# At least this many independent sets give the proposal side's error. Larger sets are more precise.
N_SETS = 16


def collect(
    folds: Sequence[tuple[Proposal, Draws]],
    density: Density,
    n_points: int,
    rng: np.random.Generator,
    sobol: bool = True,
) -> LogRatios:
    """Weigh each fold's held-out draws, and about `n_points` proposal points in all."""
    per_set = 2 ** int(np.log2(max(n_points // N_SETS, 1))) if sobol else 1
    sets_per_fold = max(n_points // per_set, N_SETS if sobol else 2) // len(folds)
    n_draws = min(len(draws) for _, draws in folds)
    posterior, proposal, controls = [], [], []
    for fitted, draws in folds:
        uniforms = np.empty((sets_per_fold, 0))
        if sobol:
            uniforms = sobol_sets(sets_per_fold, per_set, fitted.size, rng)
            uniforms = uniforms.reshape(sets_per_fold * per_set, -1)
            if fitted.tails is not None and 0 < fitted.tails.size <= MAX_SOBOL:
                controls.append(
                    Controls.at(special.ndtri(uniforms[:, : fitted.tails.size]), sets_per_fold, fitted.tails)
                )
        posterior.append(_weigh_draws(fitted, draws[:n_draws], density))
        proposal.append(_weigh_points(fitted, uniforms, density, rng).reshape(sets_per_fold, per_set))
    chain = np.array([draws.chain[:n_draws] for _, draws in folds])
    return LogRatios(np.array(posterior), chain, np.array(proposal), controls)


def _weigh_draws(proposal: Proposal, draws: Draws, density: Density) -> Array:
    parts = batches(len(draws), proposal.footprint)
    return np.concatenate(density.map(lambda rows: proposal.weigh_draws(draws[rows], density), parts))


def _weigh_points(proposal: Proposal, uniforms: Array, density: Density, rng: np.random.Generator) -> Array:
    def weigh(job: tuple[slice, np.random.Generator]) -> Array:
        return proposal.weigh_reference(normal_points(uniforms[job[0]], proposal.size, job[1]), density)

    parts = batches(len(uniforms), proposal.footprint)
    return np.concatenate(density.map(weigh, zip(parts, rng.spawn(len(parts)), strict=True)))
