"""The estimators of the literature: fit a Gaussian to half of each chain, bridge on the rest."""

from dataclasses import replace

import numpy as np

from pymc_bridge.core.bridge.adaptive import Run
from pymc_bridge.core.bridge.estimate import estimate_from
from pymc_bridge.core.bridge.log_ratios import collect_log_ratios
from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.candidates import check_dense_size, scored_points
from pymc_bridge.core.proposals.maps.affine import fit_moments
from pymc_bridge.core.proposals.proposal import Proposal
from pymc_bridge.core.settings import Settings
from pymc_bridge.errors import BridgeError


def textbook_bridge(draws: Draws, density: Density, settings: Settings, rng: np.random.Generator) -> Run:
    check_dense_size(draws.size)
    _, first, count = np.unique(draws.chain, return_index=True, return_counts=True)
    early = np.arange(len(draws)) < np.repeat(first + count // 2, count)
    training, held_out = (draws[early], draws[~early]) if settings.split else (draws, draws)
    if len(training) <= draws.size:
        raise BridgeError(
            f"Too few draws: {len(training)} are left to fit a covariance of {draws.size} parameters, "
            "which is then singular. Take more draws."
        )
    mirror = settings.method == "warp3"
    proposal = Proposal.flat(fit_moments(scored_points(training))[0], draws.size, mirror)
    affordable = settings.max_evaluations // (2 + 2 * mirror)
    held_out = held_out.thinned(affordable)
    n_points = settings.n_proposal or len(held_out)
    density.counter.plan(n_points * (1 + mirror) + len(held_out) * mirror)
    ratios = collect_log_ratios([(proposal, held_out)], density, n_points, rng, sobol=False)
    estimate = estimate_from(ratios, textbook=True, max_iter=settings.max_iter, tol=settings.tol)
    if not settings.split:  # a proposal always fits its own draws better than the rest of the mass
        estimate = replace(estimate, misses_mass=False)
    return Run(settings.method, proposal, estimate)
