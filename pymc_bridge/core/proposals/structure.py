"""Finds the hierarchy of a posterior from differences of its gradient.

A mistake here costs accuracy, never validity: every hierarchy gives a normalised proposal.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from pymc_bridge.core.density import Array, Density, batches
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.optimise import hessian
from pymc_bridge.core.numerics.sparsity import find_pattern
from pymc_bridge.core.proposals.blocks import find_blocks
from pymc_bridge.core.proposals.maps.conditional import Hierarchy

# Gradient changes below this, in conditional standard deviations, are rounding.
NEGLIGIBLE = 1e-5
# Beyond this many coordinates they are probed in random groups, a few times over.
MAX_GROUPS = 160
N_PARTITIONS = 3
MAX_SCALES = 10
MAX_GLOBALS = 400
MAX_COLOURS = 12
MAX_DENSE_LOCALS = 128
MIN_ROTATED, MAX_ROTATED = 8, 2000


@dataclass(frozen=True)
class Structure:
    """`graph` links coordinates with a Hessian entry, but leaves out the hubs, which touch most others."""

    draws: Draws
    density: Density
    widths: Array
    graph: sparse.csr_array
    is_hub: Array
    third_derivative: Array  # along each coordinate's own axis
    rng: np.random.Generator

    @cached_property
    def gaussian(self) -> Array:
        return self._gaussian_set(self.rng)

    @cached_property
    def free(self) -> Array:
        """All coordinates but the few scales that make the others nonlinear."""
        few_globals = self.gaussian.any() and (~self.gaussian).sum() <= MAX_SCALES
        return self.gaussian if few_globals else self._without_scales(self.rng)

    @property
    def scales(self) -> Array:
        return self._globals(self.free)

    def hierarchies(self) -> Iterator[Hierarchy]:
        """Ways to split the coordinates, the most promising first."""
        gaussian, rng = self.gaussian, self.rng
        if gaussian.any() and not self.is_hub[gaussian].any():
            yield from self._hierarchy("gaussian locals", gaussian, True, MAX_DENSE_LOCALS, rng)
        if len(gaussian) < 4:
            return
        free = self.free
        local = self._without_hubs(free)
        if local.sum() >= max(3, len(local) / 3):
            if (local != gaussian).any():
                exact = bool(self._nonlinearity(local, rng).max() < NEGLIGIBLE)
                yield from self._hierarchy("sparse locals", local, exact, MAX_COLOURS, rng)
        elif MIN_ROTATED <= free.sum() <= MAX_ROTATED and not free.all():
            yield from self._rotated(free, free is gaussian)

    def by_nonlinearity(self, coordinates: Array) -> Array:
        """An order with the most nonlinear coordinates first, since the shape of the others may depend on them."""
        return np.argsort(-self.third_derivative[coordinates], kind="stable")

    def _hierarchy(
        self, name: str, local: Array, gaussian: bool, max_colours: int, rng: np.random.Generator
    ) -> Iterator[Hierarchy]:
        locals_ = np.flatnonzero(local)
        if 0 < (~local).sum() <= MAX_GLOBALS or (local.all() and len(local) > MAX_GROUPS):
            graph = self.graph[locals_][:, locals_]
            pattern = find_pattern(graph, max_colours, MAX_DENSE_LOCALS)
            if pattern is not None:
                of_local = sparse.csgraph.connected_components(graph)[1]
                blocks = None if gaussian else find_blocks(of_local, locals_, self.draws, self.density, rng)
                yield Hierarchy(name, self._globals(local), locals_, pattern, gaussian, blocks=blocks)

    def _globals(self, local: Array) -> Array:
        coordinates = np.flatnonzero(~local)
        return coordinates[self.by_nonlinearity(coordinates)]

    def _nonlinearity(self, free: Array, rng: np.random.Generator) -> Array:
        """How far from linear each free gradient entry is, when only free coordinates move."""
        base = self.draws.thinned(12)
        assert base.gradient is not None
        first, second = self.draws.x[rng.integers(len(self.draws), size=(2, len(base)))]
        move = (first - second) * free / 2
        sides = self.density.gradient(base.x + move) + self.density.gradient(base.x - move)
        return np.median(np.abs(sides - 2 * base.gradient), axis=0) * self.widths * free

    def _gaussian_set(self, rng: np.random.Generator) -> Array:
        """Coordinates that are jointly Gaussian given the rest; none if no such set shows."""
        free = self.third_derivative < NEGLIGIBLE
        for _ in range(MAX_SCALES):
            nonlinearity = self._nonlinearity(free, rng)
            if nonlinearity.max() < NEGLIGIBLE:
                return free
            free[nonlinearity.argmax()] = False
        return np.zeros_like(free)

    def _without_scales(self, rng: np.random.Generator) -> Array:
        """Hold fixed, one at a time, the coordinates that make the others nonlinear."""
        free = np.ones(len(self.widths), bool)
        seed = rng.integers(2**32)  # the same moves each time, so that only `free` differs
        before = self._nonlinearity(free, np.random.default_rng(seed))
        for _ in range(MAX_SCALES):
            rest = free & (np.arange(len(free)) != before.argmax())
            after = self._nonlinearity(rest, np.random.default_rng(seed))
            stands_out = before.max() > 3 * np.quantile(before[free], 0.9)
            if not (stands_out or after @ after < 0.75 * before[rest] @ before[rest]) or rest.sum() < 3:
                break
            free, before = rest, after
        return free

    def _without_hubs(self, free: Array) -> Array:
        """Drop coordinates that touch a large share of the others."""
        local = free & ~self.is_hub
        degree = self.graph @ local.astype(float) * local
        while degree.max() >= max(local.sum() / 4, 3) or np.median(degree[local] if local.any() else 0) > MAX_COLOURS:
            local[degree.argmax()] = False
            degree = self.graph @ local.astype(float) * local
        return local

    def _rotated(self, local: Array, gaussian: bool) -> Iterator[Hierarchy]:
        """Dense locals, in the basis where their Hessian stays nearest to diagonal.

        That is exact where the Hessian is a weighted sum of two matrices, as for a spline or
        a ridge regression.
        """
        locals_ = np.flatnonzero(local)
        x = self.draws.thinned(1000).x
        centred = x[:, ~local] - x[:, ~local].mean(0)
        fitted = centred[:: len(x) // 5 + 1] @ (np.linalg.pinv(centred) @ x) + x.mean(0)
        hessians = [self._precision(point, locals_) for point in fitted]
        root, failed = linalg.lapack.dpotrf(np.mean(hessians, 0), lower=True)
        if failed:
            return
        whiten = linalg.solve_triangular(root, np.eye(len(root)), lower=True)
        changes = [whiten @ hessian @ whiten.T - np.eye(len(root)) for hessian in hessians]
        vectors = np.linalg.eigh(np.sum([change @ change for change in changes], 0))[1]
        pattern = find_pattern(sparse.csr_array(root.shape), 1, 0)
        assert pattern is not None
        basis = whiten.T @ vectors
        yield Hierarchy("rotated locals", self._globals(local), locals_, pattern, gaussian, basis)

    def _precision(self, point: Array, coordinates: Array) -> Array:
        return -hessian(self.density, point, self.widths / 100, coordinates)


def probe(draws: Draws, density: Density, rng: np.random.Generator) -> Structure:
    """Move groups of coordinates both ways from a typical draw, and see what responds."""
    sample = draws.thinned(400)
    assert sample.gradient is not None
    widths, size = draws.widths, draws.size
    typical = np.argsort(sample.log_density)[len(sample) // 2]
    point, centre = sample.x[typical], sample.gradient[typical]
    n_groups = min(size, max(MAX_GROUPS, int(2 * np.sqrt(size))))
    groups = [rng.permutation(size) % n_groups for _ in range(N_PARTITIONS if size > n_groups else 1)]

    def respond(group: Array) -> tuple[Array, Array]:
        changed, own = np.empty((n_groups, size), bool), np.empty(size)
        for rows in batches(n_groups, size):
            members = group == np.arange(n_groups)[rows, None]
            above, below = (density.gradient(point + side * members * widths / 2) - centre for side in (1, -1))
            changed[rows] = (np.abs(above) + np.abs(below)) * widths > NEGLIGIBLE
            own[members.nonzero()[1]] = np.abs(above + below)[members]
        return changed, own * widths

    changed, third_derivatives = zip(*density.map(respond, groups), strict=True)
    is_hub = (changed[0].mean(0) > 0.25) & (size > n_groups)
    graph = _decode(groups, changed, is_hub)
    return Structure(draws, density, widths, graph, is_hub, np.min(third_derivatives, axis=0), rng)


def _decode(groups: list[Array], changed: tuple[Array, ...], is_hub: Array) -> sparse.csr_array:
    """i and j are linked if, in every partition, each responded to the other's group."""
    size = len(is_hub)
    members = sparse.csr_array((~is_hub * 1.0, (groups[0], np.arange(size))))
    rows, columns = (sparse.csr_array(changed[0].T & ~is_hub[:, None]) @ members).nonzero()
    linked = rows != columns
    for group, responded in zip(groups, changed, strict=True):
        linked &= responded[group[columns], rows] & responded[group[rows], columns]
    return sparse.csr_array((np.ones(linked.sum()), (rows[linked], columns[linked])), (size, size))
