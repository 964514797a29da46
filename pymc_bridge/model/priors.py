"""Draws from the prior on the unconstrained scale, and the parts into which a prior falls."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_pymc
from pymc.pytensorf import find_rng_nodes
from pytensor.graph import Variable, clone_replace
from pytensor.graph.traversal import ancestors

from pymc_bridge.model.compiled import DOMAIN_ERRORS
from pymc_bridge.model.families import ingredients
from pymc_bridge.model.layout import Layout
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.precision import widened
from pymc_bridge.model.snapshot import INTERPRETED, Array, Snapshot, interpreting
from pymc_bridge.model.trace import Sample

# These have no sampler, or only if the user gave one.
UNDRAWABLE = {"Flat", "HalfFlat", "ICAR", "CustomDist"}
# A vague prior on a scale puts starts far beyond where a density can be computed.
MAX_TRANSFORMED_START = 6.0

T = TypeVar("T")


def lineage(graphs: Sequence[Variable], snapshot: Snapshot) -> list[Variable]:
    """The free variables among the graphs and their ancestors, in the model's order."""
    reached = set(ancestors(graphs, blockers=snapshot.model.observed_RVs))
    return [rv for rv in snapshot.model.free_RVs if rv in reached]


def independent_parts(members: Mapping[T, Sequence[Variable]], snapshot: Snapshot) -> list[list[T]]:
    """Join the members whose graphs share a free ancestor. The prior of each part integrates alone."""
    parts: list[tuple[list[T], set[Variable]]] = []
    for member, graphs in members.items():
        joined, reach = [member], set(lineage(graphs, snapshot))
        for part in [part for part in parts if part[1] & reach]:
            parts.remove(part)
            joined, reach = part[0] + joined, part[1] | reach
        parts.append((joined, reach))
    return [joined for joined, _ in parts]


def undrawable(rvs: Sequence[Variable], snapshot: Snapshot) -> list[Variable]:
    return [rv for rv in rvs if ingredients(rv, snapshot.model) & UNDRAWABLE]


@compiler_lock()
def draw_prior(
    snapshot: Snapshot, layout: Layout, n: int, rng: np.random.Generator, fixed: Mapping[Variable, Array] | None = None
) -> Array:
    """(draw, parameter) points. A variable is NaN where its transform cuts the draw off."""
    model = snapshot.model
    graph = pt.concatenate([_unconstrained(rv, model.rvs_to_transforms[rv]).ravel() for rv in layout.shapes])
    given = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    given |= {rv: rv.type.filter_variable(pt.constant(value.astype(rv.dtype))) for rv, value in (fixed or {}).items()}
    x = np.full((n, layout.size), np.nan)
    with interpreting(), np.errstate(all="ignore"):
        (graph,) = snapshot.freeze(widened([clone_replace(graph, given)]))
        # Generators of our own leave the state of the model's alone.
        own = {old: pytensor.shared(np.random.default_rng()) for old in find_rng_nodes([graph])}
        draw = compile_pymc([], clone_replace(graph, own), random_seed=rng.integers(2**31), mode=INTERPRETED)
        for row in x:
            try:
                row[:] = draw()
            except DOMAIN_ERRORS:
                continue
            except Exception:  # a sampler that is missing, or that gives up, would do so again
                break
    return x


def _unconstrained(rv: Variable, transform: object) -> Variable:
    if transform is None:
        return pt.as_tensor(rv)
    forward = transform.forward(rv, *rv.owner.inputs)  # type: ignore[attr-defined]
    back = transform.backward(forward, *rv.owner.inputs)  # type: ignore[attr-defined]
    return pt.switch(pt.allclose(pt.as_tensor(back), pt.as_tensor(rv), rtol=1e-4), pt.as_tensor(forward), np.nan)


def draw_starts(snapshot: Snapshot, sample: Sample, n: int, rng: np.random.Generator) -> Array:
    """Starts for a search: prior draws, half of them with some variables from the posterior."""
    layout, posterior = sample.layout, sample.rows
    fixed = {rv: sample.constrained[rv][0] for rv in undrawable(list(layout.shapes), snapshot)}
    x, base = draw_prior(snapshot, layout, n, rng, fixed), posterior[rng.integers(len(posterior), size=n)]
    wide = base + rng.standard_normal(x.shape) * (1 + np.abs(base))
    for rv, own in layout.slices.items():
        if snapshot.model.rvs_to_transforms[rv] is not None:
            reach = np.maximum(MAX_TRANSFORMED_START, np.abs(base[:, own]))
            x[:, own] = np.clip(x[:, own], -reach, reach)
        x[:, own] = np.where(np.isfinite(x[:, own]) & (rv not in fixed), x[:, own], wide[:, own])
        kept = (np.arange(n) % 2 == 1) & (rng.random(n) < 0.5)
        x[kept, own] = base[kept, own]
    return x
