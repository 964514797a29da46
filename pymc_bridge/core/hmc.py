"""Hamiltonian Monte Carlo on many chains at once, for densities that the user did not sample."""

from dataclasses import dataclass, replace

import numpy as np

from .density import Array, Density
from .draws import Draws, conditional_widths
from .maps.affine import fit_informed
from .maps.base import Cloud

N_CHAINS = 32
WARMUP_WINDOWS = (8, 8, 12, 16, 24, 12)
TARGET_ACCEPTANCE = 0.8
PATH_LENGTH = 1.8
MAX_LEAPS = 24
MAX_DENSE_METRIC = 200
DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class Swarm:
    """Chains that share one step size, and one metric: a root of a covariance, or its diagonal."""

    x: Array
    root: Array
    step: float = 0.3

    def advanced(
        self, density: Density, n_moves: int, rng: np.random.Generator, adapt: bool = True
    ) -> tuple["Swarm", Cloud]:
        """The chains after some moves, and the (move, chain, parameter) points on the way."""
        x, step, visited, scores = self.x, self.step, [], []
        value, gradient = density(x, True)
        for _ in range(n_moves):
            # Steps of unlike lengths let a chain out of a corner where the usual one diverges.
            steps = step * np.exp(rng.uniform(-1, 0.3, (len(x), 1))) * np.where(rng.random((len(x), 1)) < 0.1, 0.1, 1)
            momentum = rng.standard_normal(x.shape)
            energy = (momentum**2).sum(1) / 2 - value
            moved, new_value, new_gradient = x, value, gradient
            for _ in range(int(min(np.ceil(PATH_LENGTH / step), MAX_LEAPS))):
                momentum = momentum + steps / 2 * _times(new_gradient, self.root)
                moved = moved + steps * _times(momentum, self.root.T)
                new_value, new_gradient = density(moved, True)
                momentum = momentum + steps / 2 * _times(new_gradient, self.root)
            chance = np.nan_to_num(np.exp(np.minimum(energy - (momentum**2).sum(1) / 2 + new_value, 0)))
            accept = rng.random(len(x)) < chance
            x, gradient = np.where(accept[:, None], moved, x), np.where(accept[:, None], new_gradient, gradient)
            value = np.where(accept, new_value, value)
            step *= np.exp(adapt * 1.5 * (chance.mean() - TARGET_ACCEPTANCE))
            visited.append(x)
            scores.append(gradient)
        return replace(self, x=x, step=step), Cloud(np.array(visited), np.nan_to_num(scores, posinf=0, neginf=0))

    def fitted(self, path: Cloud) -> "Swarm":
        """The same chains, with the metric of the points that they visited."""
        x, score = (part.reshape(-1, self.x.shape[1]) for part in path)
        spread = x.std(0)
        if not (spread > 0).all():
            return self
        # A wall that no gradient shows leaves the scores too small, so the draws have the last word.
        if x.shape[1] <= min(MAX_DENSE_METRIC, len(x) / 4):
            root = fit_informed(Cloud(x, score))[0].root
            return replace(self, root=root * np.minimum(1, 2 * spread / np.linalg.norm(root, axis=1))[:, None])
        return replace(self, root=np.minimum(np.sqrt(spread * conditional_widths(score)), 2 * spread))

    def fitted_here(self, density: Density) -> "Swarm":
        return self.fitted(Cloud(self.x, density.gradient(self.x)))


def _times(rows: Array, root: Array) -> Array:
    return rows * root if root.ndim == 1 else rows @ root


def sample(density: Density, starts: Array, widths: Array, rng: np.random.Generator, n_draws: int = 64) -> Draws:
    """Warm up from some points of positive density, and draw. `widths` are a first guess."""
    smooth = density.differentiable(DIFFERENCE_STEP * widths)
    swarm = Swarm(starts[rng.integers(len(starts), size=N_CHAINS)], widths)
    for n_moves in WARMUP_WINDOWS[:-1]:
        swarm, path = swarm.advanced(smooth, n_moves, rng)
        swarm = swarm.fitted(path)
    swarm, _ = swarm.advanced(smooth, WARMUP_WINDOWS[-1], rng)
    _, path = swarm.advanced(smooth, n_draws, rng, adapt=False)
    return Draws.of_chains(path.x.swapaxes(0, 1), density)
