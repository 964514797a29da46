"""How the mass is shared among the modes, beside how the user's chains visited them."""

from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.clusters import nearest_mode, visited_modes
from pymc_bridge.core.numerics.sobol import normal_points, sobol_sets
from pymc_bridge.core.numerics.statistics import normalised_weights
from pymc_bridge.core.proposals.proposal import Proposal

MAX_POINTS, MAX_ELEMENTS = 2**11, 2**18


@dataclass(frozen=True)
class Census:
    n_modes: int
    unvisited_share: float
    misallocated_share: float  # the total variation distance between the shares of the draws and of the mass

    @classmethod
    def of(cls, shares: Array, labels: Array, cells: Array, n_copies: int) -> "Census":
        """`labels` and `cells` give each of the user's draws its mode, and the copy of it."""
        visited = [len(np.unique(cells[labels == mode])) / n_copies for mode in range(len(shares))]
        drawn = np.bincount(labels, minlength=len(shares)) / len(labels)
        return cls(
            len(shares) * n_copies, float(shares @ (1 - np.array(visited))), float(np.abs(drawn - shares).sum() / 2)
        )


def mode_shares(
    user: Draws, own: Draws, proposal: Proposal, density: Density, whole: Density, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each mode's share of the mass, by importance sampling, and the mode of each of the user's draws."""
    modes = visited_modes(own.thinned(4000), whole, many=True)
    n_points = 2 ** int(np.log2(np.clip(MAX_ELEMENTS / own.size, 64, MAX_POINTS)))
    z = normal_points(sobol_sets(1, n_points, proposal.n_inputs, rng)[0], proposal.n_inputs, rng)
    weights = normalised_weights(proposal.log_ratios_at_points(z, density))
    shares = np.bincount(nearest_mode(proposal.sample(z)[0], modes, own.widths), weights, len(modes))
    return shares, nearest_mode(user.x, modes, own.widths)
