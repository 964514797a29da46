"""Chooses among the coordinates that a model offers for its variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws

N_DRAWS = 256
# The ratios of a site's precision to the prior's that are tried.
RELATIVE_PRECISIONS = np.geomspace(0.05, 1e4, 21)


@dataclass(frozen=True)
class Parameterisation:
    density: Density
    convert: Callable[[Array], Array]  # points in the default coordinates to these
    chosen: Sequence[Array | None] = ()  # the sites of each option that is switched on


@dataclass(frozen=True)
class Parameterisations:
    """Each option switches one variable to other coordinates. The integral is the same in all of them.

    A non-centred form also takes *sites*: for each element, the precision and the mean of a Gaussian that
    approximates its likelihood. It is then centred where the data are strong, and non-centred in a neck.
    """

    options: Sequence[tuple[Array, bool]]  # the columns, and whether they take sites
    prior_moments: Callable[[Array, int], Array]
    build: Callable[[Sequence[Array | None]], Parameterisation]


def choose_coordinates(draws: Draws, offered: Parameterisations) -> Parameterisation | None:
    """Take each option in turn, unless it makes the coordinates more dependent. None if none is taken."""
    sample = draws.thinned(N_DRAWS)
    chosen: list[Array | None] = [None] * len(offered.options)
    best, least = None, _dependence(sample)
    for option, (columns, takes_sites) in enumerate(offered.options):
        # Draws that miss a neck favour the default coordinates, so those must win by a margin.
        least += np.sqrt(len(columns) / N_DRAWS)
        fitted = [_fit_sites(sample.x[:, columns], offered.prior_moments(sample.x, option))] if takes_sites else []
        for sites in [*fitted, np.zeros((2, len(columns)))]:
            trial = offered.build([*chosen[:option], sites, *chosen[option + 1 :]])
            converted = Draws.of_rows(trial.convert(sample.x), sample.chain, trial.density)
            if np.isfinite(converted.log_density).all() and (dependence := _dependence(converted)) < least:
                best, least, chosen[option] = trial, dependence, sites
    return best


def _fit_sites(x: Array, prior_moments: Array) -> Array:
    """By maximum likelihood, on a grid of precisions."""
    location, variance = prior_moments[:, 0], prior_moments[:, 1] ** 2
    offset, typical = x - location, np.median(variance, axis=0)
    sites, least = np.zeros((2, x.shape[1])), (offset**2 / variance).sum(0)
    for precision in RELATIVE_PRECISIONS[:, None] / typical:
        kept = 1 / (1 + precision * variance)
        pull, rest = 1 - kept, x - kept * location
        target = rest.sum(0) / pull.sum(0)
        deviance = ((rest - pull * target) ** 2 / (kept * variance) + np.log(kept)).sum(0)
        sites, least = np.where(deviance < least, [precision, target], sites), np.fmin(deviance, least)
    return sites


def _dependence(draws: Draws) -> float:
    """Smallest for independent Gaussians."""
    log_spreads = np.log(draws.x.std(0) + 1e-300)
    if draws.gradient is None:  # the entropy of the best independent Gaussians, less that of the density
        return float(log_spreads.sum() + draws.log_density.mean())
    return float((log_spreads + np.log(draws.gradient.std(0) + 1e-300)).sum())
