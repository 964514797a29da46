"""A model as it was fitted, with its draws, after every check that needs no compilation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge._compat import Trace
from pymc_bridge.core.numerics.statistics import r_hat
from pymc_bridge.model.arguments import resolve_model, sampled_posterior
from pymc_bridge.model.audit import Audit, audit
from pymc_bridge.model.bambi import BambiDetails
from pymc_bridge.model.data import as_fitted
from pymc_bridge.model.layout import flatten
from pymc_bridge.model.observations import Observed, read_observed
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.trace import Sample, read_sample
from pymc_bridge.pipeline.declarations import Declarations


@dataclass(frozen=True)
class Problem:
    snapshot: Snapshot
    audit: Audit
    observed: Sequence[Observed]
    sample: Sample
    declarations: Declarations
    posterior: xr.Dataset | None  # as the sampler drew it
    bambi: BambiDetails

    @property
    def n_parameters(self) -> int:
        return self.sample.layout.size

    @cached_property
    def r_hat(self) -> float:
        """Of the user's chains on the scale of the trace, as in `az.summary`."""
        n_chains, n_draws, _ = self.sample.x.shape
        chain = np.repeat(np.arange(n_chains), n_draws)
        return r_hat(flatten(self.sample.constrained)[0], chain)

    @property
    def log_jacobian(self) -> float:
        """Of the transforms that the user declared for the data."""
        return sum((observed.log_jacobian or 0.0 for observed in self.observed), 0.0)


def prepare(trace: Trace, model: Any = None, declarations: Declarations = Declarations()) -> Problem:
    """From the arguments of a public function."""
    pymc_model = resolve_model(trace, model)
    posterior = sampled_posterior(trace, model) if pymc_model.free_RVs else None
    return assemble(trace, posterior, as_fitted(trace, pymc_model), declarations, BambiDetails.of(model))


def assemble(
    trace: Trace,
    posterior: xr.Dataset | None,
    snapshot: Snapshot,
    declarations: Declarations,
    bambi: BambiDetails = BambiDetails(),
) -> Problem:
    findings = audit(snapshot, declarations.potentials, declarations.improper)
    observed = read_observed(snapshot, declarations.transformed or {})
    sample = Sample.of_nothing() if posterior is None else read_sample(trace, posterior, snapshot)
    return Problem(snapshot, findings, observed, sample, declarations, posterior, bambi)
