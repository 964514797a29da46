"""The estimators of the literature: fit a Gaussian to half of each chain, bridge on the rest."""

from dataclasses import replace

import numpy as np

from ..errors import BridgeError
from .density import Density
from .draws import Draws
from .estimator import Run
from .maps.affine import fit_moments
from .proposal import Proposal
from .recipes import check_dense_size, cloud_of
from .sampling import collect
from .settings import Settings
from .weighting import weigh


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
    proposal = Proposal.flat(fit_moments(cloud_of(training))[0], draws.size, mirror)
    affordable = settings.max_evaluations // (2 + 2 * mirror)
    held_out = held_out.thinned(affordable)
    n_points = settings.n_proposal or len(held_out)
    density.tally.plan(n_points * (1 + mirror) + len(held_out) * mirror)
    ratios = collect([(proposal, held_out)], density, n_points, rng, sobol=False)
    weighed = weigh(ratios, lean=False, max_iter=settings.max_iter, tol=settings.tol)
    if not settings.split:  # a proposal always fits its own draws better than the rest of the mass
        weighed = replace(weighed, misses_mass=False)
    return Run(settings.method, proposal, ratios, weighed)
