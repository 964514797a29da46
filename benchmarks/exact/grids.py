"""Regular grids, for integrands whose modes or funnels defeat a lattice laid around one mode."""

from collections.abc import Callable

import numpy as np

from benchmarks.exact.densities import Real, normal

REACH = 5.0  # in prior standard deviations
REFINEMENT = 0.75
TOLERANCE = 2e-4  # between two steps, in nats


def refine(log_sum: Callable[[float], float], step: float) -> float:
    """A rule's value at a finer step, provided that it agrees with the value at this one."""
    coarse, fine = log_sum(step), log_sum(REFINEMENT * step)
    if not abs(fine - coarse) < TOLERANCE:
        raise ArithmeticError(f"Refining the grid moved the integral by {fine - coarse:.2g} nats.")
    return float(fine)


def multiples(step: float, low: float, high: float) -> np.ndarray:
    return step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)


def half_normal_rule(step: float, prior_sd: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and log weights for the scale of a symmetric variable.

    The likelihood is even in such a scale, so the trapezoid rule from zero keeps its exponential convergence.
    """
    nodes = multiples(step, 0, REACH * prior_sd)
    return nodes, normal(nodes, 0, prior_sd) + np.log(np.where(nodes > 0, 2 * step, step))


def normal_masses(nodes: np.ndarray, mean: Real, sd: Real) -> np.ndarray:
    """Trapezoid weights for each mean and sd, with the nodes on the last axis.

    They are exact to 1e-8 if the sd is at least a step, or if it is zero and the mean is a node.
    """
    step = nodes[1] - nodes[0]
    mean, sd = np.expand_dims(mean, -1), np.expand_dims(sd, -1)
    masses = step * np.exp(normal(nodes, mean, np.where(sd > 0, sd, step)))
    masses[masses < 1e-100] = 0  # subnormal numbers slow matrix products down
    return np.where(sd > 0, masses, np.abs(nodes - mean) < step / 2)


class NormalPopulation:
    """A trait ~ Normal(mu, sd), with mu ~ Normal(mu_mean, mu_sd) and sd ~ HalfNormal(sd_scale).

    `masses` has a row over `traits` for each pair of mu and sd, and `log_weights` holds the pairs' prior weights.
    """

    def __init__(self, step: float, mu_mean: float, mu_sd: float, sd_scale: float) -> None:
        mu = multiples(step, mu_mean - REACH * mu_sd, mu_mean + REACH * mu_sd)
        sd, log_sd_weights = half_normal_rule(step, sd_scale)
        self.traits = multiples(step, mu[0] - 2 * sd[-1], mu[-1] + 2 * sd[-1])
        self.masses = normal_masses(self.traits, mu[:, None], sd).reshape(-1, len(self.traits))
        self.log_weights = (normal(mu[:, None], mu_mean, mu_sd) + np.log(step) + log_sd_weights).ravel()


def random_walk_log_likelihood(states: np.ndarray, initial: np.ndarray, emissions: np.ndarray, sd: float) -> float:
    """The forward filter, given the first state's masses and the likelihoods with shape (time, state)."""
    transition = normal_masses(states, states, sd)
    belief, total = initial, 0.0
    for emission in emissions:
        joint = belief * emission
        total += np.log(joint.sum())
        belief = joint / joint.sum() @ transition
    return total
