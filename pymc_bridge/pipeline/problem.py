"""A model as it was fitted, with its draws, after every check that needs no compilation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import xarray as xr
from pytensor.graph import Variable

from pymc_bridge._compat import Trace
from pymc_bridge.core.numerics.statistics import largest_r_hat
from pymc_bridge.model.arguments import resolve_model, sampled_posterior
from pymc_bridge.model.audit import Audit, audit
from pymc_bridge.model.bambi import BambiDetails
from pymc_bridge.model.data import as_fitted
from pymc_bridge.model.description import describe_distributions
from pymc_bridge.model.digest import model_digest
from pymc_bridge.model.dims import with_plain_tensors
from pymc_bridge.model.discrete.supports import is_discrete
from pymc_bridge.model.overflow import distorted_factors
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.trace import SAMPLE_DIMS, Sample, affordable_draws, read_sample
from pymc_bridge.model.unused import without_unused
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.observations import Observed, read_observed

# The values of the parameters at which a likelihood is examined.
N_CHECKED_DRAWS = 2


@dataclass(frozen=True)
class Problem:
    snapshot: Snapshot
    audit: Audit
    observed: Sequence[Observed]
    joint: Sample  # of all free variables
    declarations: Declarations
    posterior: xr.Dataset | None  # as the sampler drew it, and thinned like `joint`
    whole_posterior: xr.Dataset | None
    bambi: BambiDetails

    @property
    def sample(self) -> Sample:
        return self.joint.continuous

    @property
    def n_parameters(self) -> int:
        return self.sample.layout.size

    @cached_property
    def r_hat(self) -> float:
        """Of the user's chains on the scale of the trace, as in `az.summary`."""
        assert self.whole_posterior is not None
        draws = (self.whole_posterior[rv.name].variable for rv in self.sample.layout.shapes)
        by_chain = (own if own.dims[:2] == SAMPLE_DIMS else own.transpose(*SAMPLE_DIMS, ...) for own in draws)
        return largest_r_hat([own.to_numpy().reshape(*own.shape[:2], prod(own.shape[2:])) for own in by_chain])

    @cached_property
    def digest(self) -> str:
        return model_digest(self.snapshot)

    @cached_property
    def priors(self) -> dict[str, str]:
        return describe_distributions(self.snapshot.model.free_RVs, self.snapshot)

    @cached_property
    def likelihoods(self) -> dict[str, str]:
        potentials = {potential.name: "Potential" for potential in self.audit.likelihood_potentials}
        return describe_distributions(self.snapshot.model.observed_RVs, self.snapshot) | potentials

    @cached_property
    def distorted(self) -> list[Variable]:
        """The factors that the sampler saw wrongly, through overflow."""
        return distorted_factors(self.snapshot, self.joint)

    @property
    def log_jacobian(self) -> float:
        """Of the transforms that the user declared for the data."""
        return sum((observed.log_jacobian or 0.0 for observed in self.observed), 0.0)

    def with_model(self, snapshot: Snapshot) -> "Problem":
        """Another model of the same parameters, as far as is needed to tell whether it has the same observations."""
        findings = audit(snapshot, self.declarations.potentials, self.declarations.improper)
        observed = _observed(snapshot, findings, self.joint, self.declarations, self.bambi)
        return replace(self, snapshot=snapshot, audit=findings, observed=observed)


def prepare(trace: Trace, model: Any = None, declarations: Declarations = Declarations()) -> Problem:
    """From the arguments of a public function."""
    pymc_model = resolve_model(trace, model)
    posterior = sampled_posterior(trace, model) if pymc_model.free_RVs else None
    has_discrete = any(map(is_discrete, pymc_model.free_RVs))
    fitted = with_plain_tensors(as_fitted(trace, pymc_model, posterior))
    snapshot = Snapshot(without_unused(fitted.model, posterior), fitted.overrides)
    posterior = posterior if snapshot.model.free_RVs else None
    problem = assemble(trace, posterior, snapshot, declarations.resolved([pymc_model]), BambiDetails.of(model))
    # The sampler's log density is then of the joint states, and of only part of each step.
    return replace(problem, joint=replace(problem.joint, stored_log_density=None)) if has_discrete else problem


def assemble(
    trace: Trace, posterior: xr.Dataset | None, snapshot: Snapshot, declarations: Declarations, bambi: BambiDetails
) -> Problem:
    findings = audit(snapshot, declarations.potentials, declarations.improper)
    thinned = None if posterior is None else affordable_draws(posterior, snapshot)
    sample = Sample.of_nothing() if thinned is None else read_sample(trace, thinned, snapshot)
    observed = _observed(snapshot, findings, sample, declarations, bambi)
    return Problem(snapshot, findings, observed, sample, declarations, thinned, posterior, bambi)


def _observed(
    snapshot: Snapshot, findings: Audit, sample: Sample, declarations: Declarations, bambi: BambiDetails
) -> list[Observed]:
    draws = {rv.name: values[sample.spread(N_CHECKED_DRAWS)] for rv, values in sample.constrained.items()}
    return read_observed(snapshot, findings, draws, declarations.transformed or {}, bambi.weights is not None)
