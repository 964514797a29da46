"""From a trace and a model to what the core needs: draws, a density, and hints of other modes."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import Variable

from ._compat import MODEL_TYPE, TRACE_TYPES, Model, Trace
from .core.bounds import Bounds
from .core.density import Array, Density, Tally
from .core.draws import Draws
from .core.integrate import Hints
from .errors import BridgeError
from .model import bambi
from .model.audit import Audit, audit
from .model.data import as_fitted
from .model.density import GRAPH_LOCK, CompiledDensity, build_density
from .model.families import prior_signature
from .model.layout import Layout
from .model.observations import Observed, fingerprint, read_observed
from .model.priors import scatter
from .model.region import Restriction
from .model.snapshot import Snapshot
from .model.swaps import candidate_swaps
from .model.trace import Sample, read_posterior, read_sample
from .parallel import IN_FLIGHT, remote, threaded
from .results import amended, record
from .runtime import N_THREADS


@dataclass(frozen=True)
class Declarations:
    """What only the user can say about a model."""

    potentials: Mapping[str, str] | None = None
    improper: Iterable[str] = ()
    transformed: Mapping[str, str] | None = None
    compile_kwargs: Mapping[str, Any] | None = None

    def over(self, earlier: "Declarations") -> "Declarations":
        """These, and the earlier ones where these are silent."""
        return Declarations(
            self.potentials or earlier.potentials,
            self.improper or earlier.improper,
            self.transformed or earlier.transformed,
        )

    def about(self, model: Model) -> "Declarations":
        """Those that name one model's variables, out of the declarations for several models."""
        improper = [self.improper] if isinstance(self.improper, str) else self.improper
        potentials, transformed = (
            {name: value for name, value in given.items() if name in model.named_vars}
            if isinstance(given, Mapping)
            else given
            for given in (self.potentials, self.transformed)
        )
        return Declarations(potentials, [name for name in improper if name in model.named_vars], transformed)


@dataclass(frozen=True)
class Space:
    """Some of a model's variables as one real vector, with each periodic one held to a single turn."""

    layout: Layout
    bounds: Bounds
    density: Density

    def enter(self, x: Array) -> Array:
        return self.bounds.release(self.bounds.wrap(x))


@dataclass(frozen=True)
class Problem:
    snapshot: Snapshot
    audit: Audit
    observed: Sequence[Observed]
    sample: Sample
    declarations: Declarations
    posterior: xr.Dataset | None = None  # as the sampler drew it
    scaled_from_data: bool = False
    terms: Sequence[str] | None = None  # of a Bambi formula
    restriction: Restriction | None = None
    compiled: CompiledDensity | None = None
    executor: Executor | None = None
    tally: Tally = field(default_factory=Tally)

    @cached_property
    def whole(self) -> Space:
        return self.space(self.sample.layout, None, self.restriction, self.compiled)

    @property
    def density(self) -> Density:
        return self.whole.density

    @cached_property
    def draws(self) -> Draws:
        return Draws.of_chains(self.whole.enter(self.sample.x), self.density)

    @cached_property
    def hints(self) -> Hints:
        return self.hints_in(self.whole)

    def hints_in(self, space: Space) -> Hints:
        with GRAPH_LOCK:
            swaps = candidate_swaps(self.snapshot, space.layout)
        return Hints(swaps, partial(self.scatter, space=space))

    def scatter(self, n: int, rng: np.random.Generator, space: Space | None = None) -> Array:
        space = space or self.whole
        return space.enter(scatter(self.snapshot, self.sample.of(space.layout), n, rng))

    def compiled_once(self) -> "Problem":
        """The same problem, whose copies share one compiled density."""
        with GRAPH_LOCK:
            return replace(self, compiled=build_density(self.snapshot, self.sample.layout))

    def identity(self) -> xr.Dataset:
        """The records by which results are judged comparable, without a result."""
        return amended(xr.Dataset(), {}, **self.records)

    @property
    def n_terms(self) -> int:
        """Parameters and observations: a measure of what the density costs that no clock disturbs."""
        return self.sample.layout.size + sum(observed.values.size for observed in self.observed)

    @property
    def log_jacobian(self) -> float:
        """Of the transforms that the user declared for the data."""
        return sum((observed.log_jacobian or 0.0 for observed in self.observed), 0.0)

    @property
    def probes(self) -> list[float]:
        """The log density at two fixed points, by which a result knows its model again."""
        size = self.sample.layout.size
        points = np.cos(np.arange(1, 2 * size + 1)).reshape(2, size) / 2
        return np.nan_to_num(self.density.value(points)).tolist() if size else []

    def gave(self, result: xr.Dataset) -> bool:
        stored = record(result, "probes")
        same = all(record(result, name) == value for name, value in self.records.items())
        return same and len(stored) == 2 and bool(np.allclose(stored, self.probes, rtol=1e-9))

    @property
    def records(self) -> dict[str, Any]:
        potentials = self.snapshot.model.potentials
        return {
            "improper": {rv.name: prior_signature(rv, self.snapshot) for rv in self.audit.improper},
            "data": fingerprint(self.observed, [potential.name for potential in self.audit.likelihood_potentials]),
            "terms": self.terms,
            "declared": {
                "potentials": {
                    p.name: "prior" if p in self.audit.prior_potentials else "likelihood" for p in potentials
                },
                "improper": [rv.name for rv in self.audit.improper],
                "transformed": dict(self.declarations.transformed or {}),
            },
        }

    def space(
        self,
        layout: Layout,
        terms: Sequence[Variable] | None,
        restriction: Restriction | None,
        compiled: CompiledDensity | None = None,
    ) -> Space:
        """The density made of some terms (by default all) over the variables of a layout."""
        with GRAPH_LOCK:
            compiled = compiled or build_density(self.snapshot, layout, terms, self.declarations.compile_kwargs)
        evaluate, workers = (
            (threaded(compiled, N_THREADS), N_THREADS)
            if self.executor is None
            else (remote(compiled, self.executor), IN_FLIGHT)
        )
        density = Density(
            evaluate, compiled.has_gradient, workers, self.tally, restriction.test(layout) if restriction else None
        )
        periodic = layout.columns([rv for rv in self.audit.periodic if rv in layout.shapes])
        bounds = Bounds.one_period(self.sample.of(layout).x if periodic.size else np.zeros((1, layout.size)), periodic)
        return Space(layout, bounds, bounds.released(density))


def prepare(trace: Trace, model: Any = None, declarations: Declarations = Declarations(), **extras: Any) -> Problem:
    """Check all that can be checked without compiling. `extras` are further fields of the problem."""
    pymc_model = resolve_model(trace, model)
    with GRAPH_LOCK:
        posterior = read_posterior(trace) if pymc_model.free_RVs else None
        if posterior is not None and bambi.is_bambi(model):
            posterior = bambi.as_sampled(posterior, model)
        elif posterior is not None and posterior.attrs.get("modeling_interface") == "bambi":
            raise BridgeError("Bambi changed these draws after sampling. Pass the Bambi model, not its PyMC model.")
        if bambi.is_bambi(model):
            extras |= {"scaled_from_data": bambi.has_default_priors(model), "terms": bambi.terms(model)}
        return assemble(trace, posterior, as_fitted(trace, pymc_model), declarations, **extras)


def assemble(
    trace: Trace, posterior: xr.Dataset | None, snapshot: Snapshot, declarations: Declarations, **extras: Any
) -> Problem:
    with GRAPH_LOCK:
        findings = audit(snapshot, declarations.potentials, declarations.improper)
        observed = read_observed(snapshot, declarations.transformed or {})
        sample = Sample.of_nothing() if posterior is None else read_sample(trace, posterior, snapshot)
    return Problem(snapshot, findings, observed, sample, declarations, posterior, **extras)


def resolve_model(trace: Trace, model: Any) -> Model:
    if isinstance(trace, MODEL_TYPE) or bambi.is_bambi(trace):
        raise BridgeError("The arguments are swapped: pass the trace first and the model second.")
    if trace is not None and not isinstance(trace, TRACE_TYPES):
        raise BridgeError(f"The trace is a {type(trace).__name__}. Pass what pm.sample() returns by default.")
    if bambi.is_bambi(model):
        return bambi.pymc_model(model)
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not isinstance(model, MODEL_TYPE):
        raise BridgeError("No model was given. Pass a PyMC or Bambi model, or call this inside `with model:`.")
    return getattr(model, "root", model)
