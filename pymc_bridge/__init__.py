"""Marginal likelihoods and Bayes factors for PyMC and Bambi models, by bridge sampling."""

import pymc as _pm

from pymc_bridge.analyses.averaging import average_posterior
from pymc_bridge.analyses.estimators import compare_estimators, estimators_by_draws
from pymc_bridge.analyses.hypotheses import hypothesis
from pymc_bridge.analyses.restriction import restrict
from pymc_bridge.analyses.sensitivity import prior_sensitivity
from pymc_bridge.analyses.terms import compare_terms
from pymc_bridge.comparison.averaging import average_predictions
from pymc_bridge.comparison.inclusion import inclusion
from pymc_bridge.comparison.table import compare
from pymc_bridge.compute import compute_log_marginal
from pymc_bridge.errors import BridgeError, BridgeWarning
from pymc_bridge.external.sampling import BridgeResult, bridge_sampling
from pymc_bridge.plots.comparison import plot_compare, plot_inclusion, plot_sensitivity
from pymc_bridge.plots.diagnostics import plot_chains, plot_diagnostics, plot_iterations, plot_overlap
from pymc_bridge.plots.estimators import plot_estimators, plot_estimators_by_draws
from pymc_bridge.plots.hypothesis import plot_hypothesis
from pymc_bridge.results.group import VERSIONS as _VERSIONS
from pymc_bridge.results.pooling import pool
from pymc_bridge.text.report import report
from pymc_bridge.text.summary import summary

__version__ = _VERSIONS["pymc-bridge"]
__all__ = [
    "BridgeError",
    "BridgeResult",
    "BridgeWarning",
    "average_posterior",
    "average_predictions",
    "bridge_sampling",
    "compare",
    "compare_estimators",
    "compare_terms",
    "compute_log_marginal",
    "estimators_by_draws",
    "hypothesis",
    "inclusion",
    "plot_chains",
    "plot_compare",
    "plot_diagnostics",
    "plot_estimators",
    "plot_estimators_by_draws",
    "plot_hypothesis",
    "plot_inclusion",
    "plot_iterations",
    "plot_overlap",
    "plot_sensitivity",
    "pool",
    "prior_sensitivity",
    "report",
    "restrict",
    "summary",
]

# PyMC has no plug-in hook. A function of that name that it gains itself stays.
for _module in (_pm, _pm.stats):
    vars(_module).setdefault("compute_log_marginal", compute_log_marginal)
