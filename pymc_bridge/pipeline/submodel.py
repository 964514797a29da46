"""A submodel of a target, in the same compiled density, with draws that start from the target's own."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pymc_bridge.core.coordinates.offered import choose_coordinates
from pymc_bridge.core.coordinates.subspace import Subspace, find_slabs
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics import hmc
from pymc_bridge.core.settings import MAX_FRUGAL_SIZE
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.density import CompiledDensity
from pymc_bridge.model.layout import quoted
from pymc_bridge.model.priors import lineage
from pymc_bridge.pipeline.target import Constraint, Target

N_STARTS, MIN_INSIDE = 512, 16
# Starts for a search that all submodels share.
N_SEARCH_STARTS = 256
# A quick estimate of a cheap density affords this many frugal budgets.
QUICK_BUDGETS = 3
WIDENINGS, N_BISECTIONS = (1, 4, 16, 256), 20
# A density has reached its limit at a bound if this much further on changes it by no more than this.
FURTHER, AT_LIMIT = 2.0, 1e-3


class EmptyError(BridgeError):
    """No point was found where a restriction holds."""


@dataclass(frozen=True)
class Submodels:
    """What the submodels of one target share."""

    whole: Target
    draws: Draws
    search_starts: Array  # on PyMC's unconstrained scale
    is_quick: bool = False  # whether a frugal run is tried first

    @classmethod
    def of(cls, whole: Target, draws: Draws, rng: np.random.Generator, is_quick: bool = False) -> "Submodels":
        starts = whole.bounds.constrain(whole.draw_starts(N_SEARCH_STARTS, rng))
        return cls(whole, draws.thinned(N_STARTS), starts, is_quick)

    def under(self, constraint: Constraint, rng: np.random.Generator) -> "Submodel":
        whole, layout = self.whole, self.whole.layout
        fixed, towards = np.full(layout.size, np.nan), np.zeros(layout.size)
        for pin in constraint.pins:
            columns = layout.columns([pin.rv])[pin.elements.ravel()]
            fixed[columns], towards[columns] = pin.unconstrained, pin.towards_bound
        fixed = np.where(np.isnan(fixed), np.nan, whole.from_model(np.nan_to_num(fixed)[None])[0])
        subspace, has_wall = Subspace(fixed, []), False
        if restriction := constraint.restriction:
            margins = restriction.margins_for(layout)
            reads = layout.columns(
                [rv for rv in lineage(restriction.reads, whole.problem.snapshot) if rv in layout.shapes]
            )
            x, free = np.where(np.isnan(fixed), self.draws.x, fixed), reads[np.isnan(fixed[reads])]
            slabs, is_all = (
                find_slabs(lambda y: margins(whole.bounds.constrain(y)), x, free, rng) if free.size else ([], False)
            )
            if any(not slab.low < slab.high for slab in slabs):
                raise EmptyError("The restriction holds nowhere. Check its bounds.")
            subspace, has_wall = Subspace(fixed, slabs), not is_all
        compiled = self._compiled(constraint, subspace)
        shared: dict[str, Any] = {own.name: getattr(whole, own.name) for own in fields(Target)} | {"compiled": compiled}
        return Submodel(
            **shared, family=self, given=constraint, subspace=subspace, has_wall=has_wall, towards=towards, rng=rng
        )

    def _compiled(self, constraint: Constraint, subspace: Subspace) -> CompiledDensity:
        """The children of a scale that is fixed at zero are non-centred. A bounded variable stays as it is."""
        whole, compiled, snapshot = self.whole, self.whole.compiled, self.whole.problem.snapshot
        assert compiled is not None
        at_bounds = {pin.rv for pin in constraint.pins if pin.towards_bound.any()}
        children = [rv for rv in whole.layout.shapes if at_bounds.intersection(snapshot.free_parents(rv.owner.inputs))]
        collapsing, bounded = whole.layout.columns(children), np.any([slab.row for slab in subspace.slabs], 0)
        chosen = list(self._best_coordinates)
        for i, (columns, _) in enumerate(compiled.options):
            if subspace.slabs and bounded[columns].any():
                chosen[i] = None
            elif np.isin(columns, collapsing).any():
                chosen[i] = np.zeros((2, len(columns)))
        others = compiled.extra_inputs[: len(compiled.extra_inputs) - len(whole.pinnable)]
        return compiled.choosing(chosen).at(*others, *(float(pin in constraint.pins) for pin in whole.pinnable))

    @cached_property
    def _best_coordinates(self) -> list[Array | None]:
        offered = self.whole.parameterisations
        assert offered is not None
        best = choose_coordinates(self.draws, offered)
        return list(best.chosen) if best else [None] * len(offered.options)


@dataclass(frozen=True, kw_only=True)
class Submodel(Target):
    family: Submodels
    given: Constraint
    subspace: Subspace
    has_wall: bool  # whether the subspace leaves some of the restriction to a test of each point
    towards: Array  # the direction of the bound, in each coordinate that is fixed on one
    rng: np.random.Generator

    was_sampled = False

    @property
    def constraint(self) -> Constraint:
        return self.given

    @property
    def size(self) -> int:
        return len(self.subspace.kept)

    @property
    def parameterisations(self) -> None:
        return None

    @property
    def frugal_budgets(self) -> int:
        return super().frugal_budgets or QUICK_BUDGETS * (self.family.is_quick and self.size <= MAX_FRUGAL_SIZE)

    def with_reach(self, reach: float) -> Target:
        raise BridgeError("The discrete variables lie far from their draws in this submodel. Fit it, and use compare.")

    def density_of(self, compiled: CompiledDensity) -> Density:
        density = self.subspace.pulled_back(self.family.whole.density_of(compiled))
        if not (self.has_wall and self.given.restriction):
            return density
        margins = self.given.restriction.margins_for(self.layout)
        return density.within(lambda u: (margins(self.to_model(u)) > 0).all(1))

    @cached_property
    def swaps(self) -> list[sparse.csr_array]:
        return [swap[self.subspace.kept][:, self.subspace.kept] for swap in self.family.whole.swaps]

    def draw_starts(self, n: int, rng: np.random.Generator) -> Array:
        return self.from_model(self.family.search_starts)[rng.permutation(N_SEARCH_STARTS)[:n]]

    def to_model(self, u: Array) -> Array:
        assert self.compiled is not None
        return self.compiled.to_model(self.bounds.constrain(self.subspace.to_whole(u)))

    def from_model(self, x: Array, regress: Array | None = None) -> Array:
        assert self.compiled is not None
        return self.subspace.nearest(self.family.whole.from_model(self.compiled.from_model(x)), self.rng, regress)

    def new_draws(self, n_per_chain: int) -> Draws:
        starts = self._starts()
        self._check_limit(starts[:MIN_INSIDE])
        return hmc.refine(self.density, starts, self.rng, n_per_chain) if self.size else self._at(starts[:1])

    def _at(self, u: Array) -> Draws:
        return Draws.of_rows(u, np.zeros(len(u), int), self.density)

    def _starts(self) -> Array:
        """The whole model's draws, moved as in a Gaussian wherever that raises the density."""
        x = self.bounds.constrain(self.family.draws.x)
        plain, moved = (
            self.from_model(x, mask) for mask in (None, ~np.isnan(self.subspace.fixed) & (self.towards == 0))
        )
        heights = np.array([self.density.value(u) for u in (plain, moved)])
        starts = np.where((heights[1] > heights[0])[:, None], moved, plain)[np.isfinite(heights.max(0))]
        if len(starts) < MIN_INSIDE and self.has_wall:
            starts = np.vstack([starts, self._just_inside(plain)])
        if not len(starts):
            raise (EmptyError if self.has_wall else BridgeError)(
                "The restriction holds at no draw of the posterior or the prior. For an equality, use `hypothesis`."
                if self.has_wall
                else "The model gives the data no probability under this hypothesis. Check the values in it."
            )
        return starts

    def _just_inside(self, outside: Array) -> Array:
        """Where lines cross the wall, from some points outside it to any far ones that are inside."""
        prior, centre = self.from_model(self.family.search_starts), outside.mean(0)
        far = np.vstack(
            [centre + widening * (points - centre) for widening in WIDENINGS for points in (outside, prior)]
        )
        inside = far[np.isfinite(self.density.value(far))][:N_STARTS]
        outside = outside[self.rng.integers(len(outside), size=len(inside))]
        for _ in range(N_BISECTIONS * bool(len(inside))):
            middle = (inside + outside) / 2
            holds = np.isfinite(self.density.value(middle))[:, None]
            inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
        return inside[np.argsort(-self.density.value(inside))[: 4 * MIN_INSIDE]] if len(inside) else inside

    def _check_limit(self, u: Array) -> None:
        if self.towards.any():
            further = replace(self, subspace=replace(self.subspace, fixed=self.subspace.fixed + FURTHER * self.towards))
            if not np.median(np.abs(further.density.value(u) - self.density.value(u))) < AT_LIMIT:
                names = quoted([pin.rv for pin in self.given.pins if pin.towards_bound.any()])
                raise BridgeError(
                    f"The density has no limit where {names} "
                    "reaches its bound: the data are impossible there, or a variable collapses that has no "
                    "non-centred form. Fit the smaller model, and use compare."
                )
