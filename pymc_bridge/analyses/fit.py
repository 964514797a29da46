"""One fit, compiled once, from which any of its submodels is estimated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from pymc_bridge._compat import Trace
from pymc_bridge.compute import estimate
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.settings import Settings
from pymc_bridge.pipeline.corrections import Survey
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.problem import Problem, prepare
from pymc_bridge.pipeline.submodel import Submodels
from pymc_bridge.pipeline.target import Constraint, Target
from pymc_bridge.results.group import declarations_of

# For each of the chains that replace the user's: in a quick estimate, and in any other.
N_QUICK_DRAWS, N_DRAWS = 8, 32


def prepare_fit(trace: Trace, model: Any, declarations: Declarations) -> Problem:
    """What was declared for the trace's stored result need not be declared again."""
    return prepare(trace, model, declarations.with_defaults(declarations_of(trace)))


@dataclass(frozen=True)
class Fit:
    trace: Trace
    submodels: Submodels
    survey: Survey
    settings: Settings

    @classmethod
    def of(
        cls,
        trace: Trace,
        whole: Target,
        draws: Draws,
        settings: Settings,
        rng: np.random.Generator,
        is_quick: bool = False,
    ) -> "Fit":
        return cls(trace, Submodels.of(whole, draws, rng, is_quick), Survey.of(whole, rng), settings)

    def result(self, constraint: Constraint, rng: np.random.Generator) -> xr.Dataset:
        submodel = self.submodels.under(constraint, rng)
        start = submodel.runtime.counter.done
        draws = submodel.new_draws(N_QUICK_DRAWS if submodel.frugal_budgets else N_DRAWS)
        result = estimate(submodel, self.settings, rng, self.trace, draws, self.survey)
        return result.assign(n_parameters=submodel.size, n_evaluations=result["n_evaluations"] - start)
