"""Trapezoid rules, whose error falls exponentially with the number of nodes when the integrand is smooth."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from benchmarks.exact.densities import normal

NEGLIGIBLE_NATS = 19.0  # nodes this far below the mode end the lattice
STEPS = 1.3 * 0.75 ** np.arange(10)  # in standard deviations at the mode
TOLERANCE = 5e-5  # between successive steps; the finer of the two is much closer than that


class LineRule:
    """Expectations over a one-dimensional latent variable, for many groups at once."""

    def __init__(self, nodes: np.ndarray, log_density: np.ndarray) -> None:
        self.nodes = nodes
        self.log_weights = log_density + np.log(nodes[1] - nodes[0])

    @classmethod
    def standard_normal(cls, n_nodes: int = 181) -> "LineRule":
        nodes = np.linspace(-9, 9, n_nodes)
        return cls(nodes, normal(nodes, 0, 1))

    def total_log_mean(self, log_values: np.ndarray) -> float:
        """Sum over groups of the log expectation, given the integrand's log with shape (group, node)."""
        return logsumexp(log_values + self.log_weights, axis=1).sum()


def log_integral(log_density: Callable[..., float], start: Sequence[float]) -> float:
    """Log integral of a unimodal function of up to about four unbounded scalar arguments."""
    mode = minimize(lambda x: -log_density(*x), start, method="Nelder-Mead", options={"maxiter": 5000}).x
    axes = np.linalg.cholesky(np.linalg.inv(-_hessian(log_density, mode)))
    previous = np.inf
    for step in STEPS:
        current = _log_lattice_sum(log_density, mode, step * axes)
        if abs(current - previous) < TOLERANCE:
            return current
        previous = current
    raise ArithmeticError("The quadrature did not converge.")


def _hessian(function: Callable[..., float], x: np.ndarray, width: float = 1e-3) -> np.ndarray:
    def mixed_difference(u: np.ndarray, v: np.ndarray) -> float:
        return sum(a * b * function(*(x + a * u + b * v)) for a in (-1, 1) for b in (-1, 1))

    shifts = width * np.eye(len(x))
    return np.array([[mixed_difference(u, v) for u in shifts] for v in shifts]) / (2 * width) ** 2


def _log_lattice_sum(log_density: Callable[..., float], mode: np.ndarray, axes: np.ndarray) -> float:
    """Flood the lattice outwards from the mode, which follows long tails and curved ridges that a box would cut."""
    floor = log_density(*mode) - NEGLIGIBLE_NATS
    values: dict[tuple[int, ...], float] = {}
    frontier = [(0,) * len(mode)]
    while frontier:
        node = frontier.pop()
        if node in values:
            continue
        values[node] = log_density(*(mode + axes @ node))
        if values[node] > floor:
            frontier += [(*node[:i], k + move, *node[i + 1 :]) for i, k in enumerate(node) for move in (-1, 1)]
    return float(logsumexp(list(values.values())) + np.log(np.diag(axes)).sum())
