"""The integral of a density over all of its modes, with a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse, special

from pymc_bridge.core.bridge.adaptive import Run, adaptive_bridge
from pymc_bridge.core.bridge.estimate import BridgeEstimate
from pymc_bridge.core.bridge.textbook import textbook_bridge
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.diagnostics import MAX_R_HAT, MINOR_SHARE, Diagnostics, Verdict, has_biased_score, judge, worst
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.partition import Partition, visited_modes
from pymc_bridge.core.modes.search import Search
from pymc_bridge.core.modes.symmetry import Symmetry, find_symmetry
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.numerics.statistics import pareto_k, r_hat
from pymc_bridge.core.settings import Settings
from pymc_bridge.errors import BridgeError

MAX_MODES = 32
MAX_SEARCHES = 6
# A region with fewer of the user's draws gets its own.
MIN_REGION_DRAWS = 200


@dataclass(frozen=True)
class ModeHints:
    """Where other modes may be: at images under `swaps`, or uphill from the points of `draw_starts`."""

    swaps: Sequence[sparse.csr_array] = ()
    draw_starts: Callable[[int, np.random.Generator], Array] | None = None


@dataclass(frozen=True)
class Region:
    """The part of the space around one mode."""

    run: Run
    draws: Draws
    r_hat: float
    biased_score: bool
    n_user_draws: int
    n_copies_visited: int

    @property
    def estimate(self) -> BridgeEstimate:
        return self.run.estimate

    @property
    def diagnostics(self) -> Diagnostics:
        return self.estimate.diagnostics(self.r_hat, self.biased_score)


@dataclass(frozen=True)
class Integral:
    regions: Sequence[Region]
    n_copies: int  # of each region, by symmetry

    def pooled(self, estimator: Callable[[BridgeEstimate], tuple[float, float]]) -> tuple[float, float]:
        """The log of the total and its error, from those of each region."""
        log_masses, errors = np.transpose([estimator(region.estimate) for region in self.regions])
        log_total = special.logsumexp(log_masses) + np.log(self.n_copies)
        return float(log_total), float(np.linalg.norm(special.softmax(log_masses) * errors))

    @property
    def log_marginal(self) -> float:
        return self.pooled(attrgetter("log_marginal", "mcse"))[0]

    @property
    def mcse(self) -> float:
        return self.pooled(attrgetter("log_marginal", "mcse"))[1]

    @property
    def _shares(self) -> Array:
        return special.softmax([region.estimate.log_marginal for region in self.regions])

    @property
    def _heaviest(self) -> Region:
        return self.regions[int(self._shares.argmax())]

    @property
    def estimate(self) -> BridgeEstimate:
        """That of the heaviest region."""
        return self._heaviest.estimate

    @property
    def proposal_name(self) -> str:
        return self._heaviest.run.name

    @property
    def n_draws(self) -> int:
        return len(self._heaviest.draws)

    @property
    def used_user_draws(self) -> bool:
        return self._heaviest.n_user_draws == self.n_draws

    @property
    def n_modes(self) -> int:
        return len(self.regions) * self.n_copies

    @property
    def unvisited_share(self) -> float:
        return float(self._shares @ [1 - region.n_copies_visited / self.n_copies for region in self.regions])

    @property
    def misallocated_share(self) -> float:
        """The total variation distance between the regions' shares of the draws and of the mass."""
        counts = np.array([region.n_user_draws for region in self.regions])
        return float(np.abs(counts / counts.sum() - self._shares).sum() / 2)

    @property
    def path(self) -> Array:
        """The iterates of the heaviest region, moved so that they end at the total."""
        estimate = self.estimate
        return estimate.optimal.path + (self.log_marginal - estimate.log_marginal)

    @property
    def statistics(self) -> dict[str, Any]:
        """The diagnostics that users see."""
        estimate = self.estimate
        return {
            "converged": bool(estimate.optimal.converged),
            "n_iter": len(self.path),
            "n_modes": self.n_modes,
            "overlap": estimate.overlap,
            "pareto_k_proposal": estimate.weights.pareto_k,
            "pareto_k_posterior": pareto_k(-estimate.ratios.posterior),
            "weight_ess": estimate.weights.ess,
            "largest_weight": estimate.weights.largest_share,
        }

    @property
    def verdict(self) -> Verdict:
        """The worst among the regions that are not negligible."""
        shares = zip(self.regions, self._shares, strict=True)
        return worst(judge(region.diagnostics) for region, share in shares if not share < MINOR_SHARE)


def integrate(
    draws: Draws, density: Density, settings: Settings, hints: ModeHints, rng: np.random.Generator
) -> Integral:
    """Each region's mass comes from the density, never from its share of the draws."""
    symmetry = find_symmetry(draws, density, hints.swaps)
    cell_density, cells = density, np.zeros(len(draws), int)
    if symmetry is not None:
        cell_density, cells = density.within(symmetry.inside), symmetry.cell(draws.x)
        draws = Draws.of_rows(symmetry.canonicalise(draws.x), draws.chain, density)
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


def _starts(modes: Sequence[Array], hints: ModeHints, effort: int, rng: np.random.Generator) -> Array:
    """Images of the modes, and drawn points: fewer of each in a large model, where optimising costs more."""
    size = modes[0].shape[1]
    n = effort * int(np.clip(1024 // size, 3, 48))
    images = np.array([swap @ x[len(x) // 2] for x in modes for swap in hints.swaps]).reshape(-1, size)
    drawn = images[:0] if hints.draw_starts is None else hints.draw_starts(n, rng)
    return np.vstack([rng.permutation(images)[:n], drawn])


def _search(
    regions: Sequence[Region],
    modes: Sequence[Array],
    starts: Array,
    density: Density,
    symmetry: Symmetry | None,
    rng: np.random.Generator,
) -> list[Array]:
    canonicalise = np.asarray if symmetry is None else symmetry.canonicalise
    search = Search(density, canonicalise, [region.run for region in regions], modes, regions[0].draws.widths)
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
    largest = r_hat(np.column_stack([sample.x, sample.log_density]), sample.chain)
    settings = replace(settings, distrust_draws=settings.distrust_draws or largest > MAX_R_HAT)
    estimator = adaptive_bridge if settings.method == "auto" else textbook_bridge
    run, biased_score = estimator(draws, density, settings, rng), has_biased_score(sample, density)
    return Region(run, draws, largest, biased_score, len(cells), len(np.unique(cells)))
