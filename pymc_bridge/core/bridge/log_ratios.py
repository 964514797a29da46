"""Collects the log ratios of fitted proposals, batch by batch."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from pymc_bridge.core.bridge.control_variates import ControlVariates
from pymc_bridge.core.bridge.equation import LogRatios
from pymc_bridge.core.density import Array, Density, batches
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.sobol import MAX_SOBOL, normal_points, sobol_sets
from pymc_bridge.core.proposals.proposal import Proposal

# At least this many independent sets give the proposal side's error. Larger sets are more precise.
N_SETS = 16


def collect_log_ratios(
    folds: Sequence[tuple[Proposal, Draws]],
    density: Density,
    n_points: int,
    rng: np.random.Generator,
    sobol: bool = True,
) -> LogRatios:
    """The log ratios at each fold's held-out draws, and at about `n_points` proposal points in all."""
    per_set = 2 ** int(np.log2(max(n_points // N_SETS, 1))) if sobol else 1
    sets_per_fold = max(n_points // per_set, N_SETS if sobol else 2) // len(folds)
    n_draws = min(len(draws) for _, draws in folds)
    posterior, proposal, controls = [], [], []
    for fitted, draws in folds:
        uniforms = np.empty((sets_per_fold, 0))
        if sobol:
            uniforms = sobol_sets(sets_per_fold, per_set, fitted.n_inputs, rng)
            uniforms = uniforms.reshape(sets_per_fold * per_set, -1)
            if fitted.tails is not None and 0 < fitted.tails.size <= MAX_SOBOL:
                controls.append(
                    ControlVariates.at(special.ndtri(uniforms[:, : fitted.tails.size]), sets_per_fold, fitted.tails)
                )
        posterior.append(log_ratios_at_draws(fitted, draws[:n_draws], density))
        proposal.append(_at_points(fitted, uniforms, density, rng).reshape(sets_per_fold, per_set))
    chain = np.array([draws.chain[:n_draws] for _, draws in folds])
    return LogRatios(np.array(posterior), chain, np.array(proposal), controls)


def log_ratios_at_draws(proposal: Proposal, draws: Draws, density: Density) -> Array:
    parts = batches(len(draws), proposal.footprint)
    return np.concatenate(density.map(lambda rows: proposal.log_ratios_at_draws(draws[rows], density), parts))


def _at_points(proposal: Proposal, uniforms: Array, density: Density, rng: np.random.Generator) -> Array:
    def evaluate(job: tuple[slice, np.random.Generator]) -> Array:
        return proposal.log_ratios_at_points(normal_points(uniforms[job[0]], proposal.n_inputs, job[1]), density)

    parts = batches(len(uniforms), proposal.footprint)
    return np.concatenate(density.map(evaluate, zip(parts, rng.spawn(len(parts)), strict=True)))
