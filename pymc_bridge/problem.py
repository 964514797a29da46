"""From a trace and a model to what the core needs: draws, a density, and hints of other modes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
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
from .model.layout import Layout
from .model.observations import Observed, read_observed
from .model.priors import scatterer
from .model.snapshot import Snapshot
from .model.swaps import candidate_swaps
from .model.trace import Sample, read_posterior, read_sample
from .parallel import IN_FLIGHT, remote
from .runtime import N_THREADS


@dataclass(frozen=True)
class Declarations:
    """What only the user can say about a model."""

    potentials: Mapping[str, str] | None = None
    improper: Iterable[str] = ()
    transformed: Mapping[str, str] | None = None
    compile_kwargs: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Restriction:
    """A region of the parameters, as a test on unconstrained rows of any layout that holds `reads`."""

    reads: Sequence[Variable]
    test: Callable[[Layout], Callable[[Array], Array]]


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
        scatter = scatterer(self.snapshot, self.sample)
        with GRAPH_LOCK:
            swaps = candidate_swaps(self.snapshot, self.sample.layout)
        return Hints(swaps, lambda n, rng: self.whole.enter(scatter(n, rng)))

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
        evaluate, workers = (compiled, N_THREADS) if self.executor is None else (remote(compiled, self.executor), IN_FLIGHT)
        density = Density(evaluate, compiled.has_gradient, workers, self.tally, restriction and restriction.test(layout))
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
        scaled = bambi.is_bambi(model) and bambi.has_default_priors(model)
        return assemble(trace, posterior, as_fitted(trace, pymc_model), declarations, scaled_from_data=scaled, **extras)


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
