"""The integral of a density over all of its modes, with a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse, special

from ..errors import BridgeError
from . import hmc
from .density import Array, Density
from .draws import Draws
from .estimator import Run, bridge
from .modes.partition import Partition, visited_modes
from .modes.search import Search
from .modes.symmetry import Symmetry, find_symmetry
from .settings import Settings
from .statistics import r_hat
from .textbook import textbook_bridge
from .verdict import DOUBTFUL_R_HAT, judge

MAX_MODES = 32
MAX_SEARCHES = 6
# A region with fewer of the user's draws gets its own.
MIN_REGION_DRAWS = 200
# A fault in a region with less of the mass than this cannot move the total by its error.
MINOR_SHARE = 1e-4


@dataclass(frozen=True)
class Hints:
    """Where other modes may be: at images under `swaps`, or uphill from `scatter`'s points."""

    swaps: Sequence[sparse.csr_array] = ()
    scatter: Callable[[int, np.random.Generator], Array] | None = None


@dataclass(frozen=True)
class Region:
    run: Run
    draws: Draws
    r_hat: float
    n_user_draws: int
    n_copies_visited: int


@dataclass(frozen=True)
class Integral:
    regions: Sequence[Region]
    n_copies: int  # of each region, by symmetry

    @property
    def _log_masses(self) -> Array:
        return np.array([region.run.weighed.best.log_marginal for region in self.regions])

    @property
    def shares(self) -> Array:
        return special.softmax(self._log_masses)

    @property
    def log_marginal(self) -> float:
        return float(special.logsumexp(self._log_masses) + np.log(self.n_copies))

    @property
    def mcse(self) -> float:
        return float(np.linalg.norm(self.shares * [region.run.weighed.mcse for region in self.regions]))

    @property
    def main(self) -> Region:
        return self.regions[int(self._log_masses.argmax())]

    @property
    def n_modes(self) -> int:
        return len(self.regions) * self.n_copies

    @property
    def unvisited_share(self) -> float:
        return float(self.shares @ [1 - region.n_copies_visited / self.n_copies for region in self.regions])

    @property
    def misallocated_share(self) -> float:
        """How much of the draws would have to move for each region to have its due."""
        counts = np.array([region.n_user_draws for region in self.regions])
        return float(np.abs(counts / counts.sum() - self.shares).sum() / 2)

    @property
    def path(self) -> Array:
        """The iterates of the heaviest region, moved so that they end at the total."""
        best = self.main.run.weighed.best
        return best.path + (self.log_marginal - best.log_marginal)

    @property
    def diagnostics(self) -> dict[str, Any]:
        weighed = self.main.run.weighed
        return {
            "converged": bool(weighed.best.converged),
            "n_iter": len(weighed.best.path),
            "n_modes": self.n_modes,
            "overlap": min(weighed.even.overlap, 1.0),
            "pareto_k_proposal": weighed.weights.pareto_k,
            "pareto_k_posterior": weighed.posterior_pareto_k,
            "weight_ess": weighed.weights.ess,
            "largest_weight": weighed.weights.largest_share,
            "r_hat": self.main.r_hat,
        }

    def fault(self) -> str | None:
        """Why the result is unreliable, if it is."""
        weighty = (region for region, share in zip(self.regions, self.shares, strict=True) if not share < MINOR_SHARE)
        return next(filter(None, (judge(region.run, region.draws, region.r_hat) for region in weighty)), None)


def integrate(draws: Draws, density: Density, settings: Settings, hints: Hints, rng: np.random.Generator) -> Integral:
    """Each region's mass comes from the density, never from its share of the draws."""
    symmetry = find_symmetry(draws, density, hints.swaps)
    cell_density, cells = density, np.zeros(len(draws), int)
    if symmetry is not None:
        cell_density, cells = density.within(symmetry.inside), symmetry.cell(draws.x)
        draws = Draws.of_rows(symmetry.fold(draws.x), draws.chain, density)
    modes = visited_modes(draws, density)
    starts = _starts(modes, hints, 1, rng)
    for search_round in range(MAX_SEARCHES):
        if len(modes) > MAX_MODES:
            break
        regions = _bridge_regions(modes, draws, cells, cell_density, settings, rng)
        found = _search(regions, modes, starts, density, symmetry, rng) if len(starts) else []
        if not found:
            return Integral(regions, 1 if symmetry is None else len(symmetry))
        modes += found
        starts = _starts(found, hints, 4 * (search_round + 1), rng)
    raise BridgeError(
        f"The posterior has too many modes: {len(modes)} were found, and the search had not run dry. "
        "Identify the labels or signs in the model, or use priors that rule out most of the modes."
    )


def _starts(modes: Sequence[Array], hints: Hints, effort: int, rng: np.random.Generator) -> Array:
    """Images of the modes, and scattered points: fewer of each in a large model, where climbs cost more."""
    size = modes[0].shape[1]
    n = effort * int(np.clip(1024 // size, 3, 48))
    images = np.array([swap @ x[len(x) // 2] for x in modes for swap in hints.swaps]).reshape(-1, size)
    scattered = images[:0] if hints.scatter is None else hints.scatter(n, rng)
    return np.vstack([rng.permutation(images)[:n], scattered])


def _search(
    regions: Sequence[Region],
    modes: Sequence[Array],
    starts: Array,
    density: Density,
    symmetry: Symmetry | None,
    rng: np.random.Generator,
) -> list[Array]:
    fold = np.asarray if symmetry is None else symmetry.fold
    search = Search(density, fold, [region.run for region in regions], modes, regions[0].draws.widths)
    return [draws.x for draws in search.new_modes(starts, MAX_MODES - len(modes), rng)]


def _bridge_regions(
    modes: Sequence[Array], draws: Draws, cells: Array, density: Density, settings: Settings, rng: np.random.Generator
) -> list[Region]:
    if len(modes) == 1:
        return [_bridge_region(draws, density, settings, cells, rng)]
    partition = Partition.around(modes, draws.widths)
    labels = partition.region(draws.x)
    settings = replace(settings, max_evaluations=settings.max_evaluations // len(modes))

    def region(index: int) -> Region:
        own_density = density.within(lambda x: partition.region(x) == index)
        own = draws[labels == index]
        if len(own) < MIN_REGION_DRAWS:
            starts = modes[index][np.isfinite(own_density.value(modes[index]))]
            own = hmc.sample(own_density, starts, modes[index].std(0) + 1e-3 * draws.widths, rng)
        return _bridge_region(own, own_density, settings, cells[labels == index], rng)

    return [region(index) for index, x in enumerate(modes) if (partition.region(x) == index).any()]


def _bridge_region(
    draws: Draws, density: Density, settings: Settings, cells: Array, rng: np.random.Generator
) -> Region:
    sample = draws.thinned(max(1000, 2**20 // draws.size))
    worst = float(r_hat(np.column_stack([sample.x, sample.log_density]), sample.chain).max())
    settings = replace(settings, doubt_draws=settings.doubt_draws or worst > DOUBTFUL_R_HAT)
    estimator = bridge if settings.method == "auto" else textbook_bridge
    return Region(estimator(draws, density, settings, rng), draws, worst, len(cells), len(np.unique(cells)))
