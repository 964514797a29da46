"""Marginal likelihoods and Bayes factors for PyMC and Bambi models, by bridge sampling."""

import pymc as _pm

from .averaging import average_predictions
from .comparison import compare
from .compute import compute_log_marginal
from .crosscheck import compare_estimators, estimators_by_draws
from .errors import BridgeError, BridgeWarning
from .external.sampling import BridgeResult, bridge_sampling
from .plots.comparison import plot_compare, plot_sensitivity
from .plots.diagnostics import plot_chains, plot_diagnostics, plot_iterations, plot_overlap
from .plots.estimators import plot_estimators, plot_estimators_by_draws
from .repeats import pool
from .restriction import restrict
from .results import VERSIONS as _VERSIONS
from .sensitivity import prior_sensitivity
from .terms import inclusion
from .text.report import report
from .text.summary import summary

__version__ = _VERSIONS["pymc-bridge"]
__all__ = [
    "BridgeError",
    "BridgeResult",
    "BridgeWarning",
    "average_predictions",
    "bridge_sampling",
    "compare",
    "compare_estimators",
    "compute_log_marginal",
    "estimators_by_draws",
    "inclusion",
    "plot_chains",
    "plot_compare",
    "plot_diagnostics",
    "plot_estimators",
    "plot_estimators_by_draws",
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
