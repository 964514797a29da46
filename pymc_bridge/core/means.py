"""Posterior means of a density's statistics, from the proposal's weighted points or from the draws of a run."""

from typing import NamedTuple

import numpy as np

from pymc_bridge.core.bridge.job import Run
from pymc_bridge.core.density import Array, Density, batches
from pymc_bridge.core.modes.symmetry import Symmetry
from pymc_bridge.core.numerics.sobol import normal_points, sobol_sets
from pymc_bridge.core.numerics.statistics import normalised_weights, weight_ess

N_SETS, MAX_PER_SET, MAX_ELEMENTS = 16, 2**8, 2**20
# Weighted points serve if this share of them is effective.
MIN_EFFECTIVE_SHARE = 0.1


class Means(NamedTuple):
    values: Array
    errors: Array


def posterior_means(run: Run, density: Density, symmetry: Symmetry | None, rng: np.random.Generator) -> Means:
    statistics, proposal = density.statistics, run.proposal
    assert statistics is not None
    affordable = min(MAX_PER_SET, MAX_ELEMENTS / N_SETS / proposal.size, density.counter.remaining / N_SETS / 8)
    uniforms = sobol_sets(N_SETS, 2 ** int(np.log2(max(affordable, 1))), proposal.n_inputs, rng)
    x, log_proposal = proposal.sample(normal_points(np.concatenate(uniforms), proposal.n_inputs, rng))
    log_weights = np.nan_to_num(density.value(x) - log_proposal, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
    if not weight_ess(log_weights) > MIN_EFFECTIVE_SHARE * len(x):
        x = run.draws.thinned(len(x)).x
        log_weights = np.zeros(len(x))
    if symmetry:  # the points lie in one copy, and the mean is over all
        images = rng.permutation(len(x)) % len(symmetry)
        x = np.array([symmetry.inverses[image] @ point for image, point in zip(images, x, strict=True)])
    weights, sets = normalised_weights(log_weights), np.arange(len(x)) * N_SETS // len(x)
    shares = weights * (sets == np.arange(N_SETS)[:, None])
    sums = sum(density.map(lambda rows: shares[:, rows] @ statistics(x[rows]), batches(len(x), 2**11)))
    values = np.sum(sums, 0)
    return Means(values, np.sqrt(N_SETS) * (sums - shares.sum(1)[:, None] * values).std(0, ddof=1))
