"""Checks, once the density is compiled, that the draws are the model's and can be integrated."""

import numpy as np

from .core.verdict import runs_away
from .errors import BridgeError
from .model.data import restored_names
from .model.layout import quoted
from .problem import Problem

# Allows for samplers that work in single precision.
STORED_TOLERANCE, STORED_RELATIVE_TOLERANCE = 0.02, 2e-6
# Transformed values past about 37 round to an upper bound, and past 745 to zero.
FAR_OUT, FURTHER = 25.0, 1.5


def check_draws(problem: Problem) -> None:
    draws, layout = problem.draws, problem.sample.layout
    improper = [rv for rv in problem.audit.improper if rv in layout.shapes]
    if improper and runs_away(draws, problem.density, layout.columns(improper)):
        raise BridgeError(
            f"The posterior is improper: the data do not confine {quoted(improper)}, and the draws run away. "
            "Use a proper prior."
        )
    _check_rounding(problem)
    if not np.isfinite(draws.log_density).all():
        raise BridgeError(
            f"The model gives {np.sum(~np.isfinite(draws.log_density))} of the draws no density, so they are not "
            "from its posterior. Pass the model that the trace was sampled from."
        )
    _check_stored_density(problem)


def _check_rounding(problem: Problem) -> None:
    """A density that rounding ends early, where draws still lie, has lost the mass beyond."""
    draws, layout, model = problem.draws, problem.sample.layout, problem.snapshot.model
    columns = layout.columns([rv for rv in layout.shapes if model.rvs_to_transforms[rv] is not None])
    x = draws.x[:, columns]
    for rows in (x.argmin(0), x.argmax(0)):
        extremes = x[rows, np.arange(len(columns))]
        far = np.flatnonzero((np.abs(extremes) > FAR_OUT) & (np.ptp(x, axis=0) > FAR_OUT))
        beyond = draws.x[rows[far]]
        beyond[np.arange(len(far)), columns[far]] *= FURTHER
        lost = ~np.isfinite(problem.density.value(beyond)) if far.size else far > 0
        if lost.any():
            raise BridgeError(
                f"The posterior of {layout.names(columns[far[lost]])} lies so near a bound that rounding cuts "
                "it off. Use a prior with less mass at the bound."
            )


def _check_stored_density(problem: Problem) -> None:
    """The sampler's own log density must be ours, up to its sign and a constant."""
    stored, sample = problem.sample.stored_log_density, problem.sample
    if stored is None or not np.isfinite(stored).all():
        return
    ours = problem.draws.log_density
    if problem.audit.periodic:  # whose Jacobian the sampler did not have
        x = sample.x.reshape(len(ours), -1)
        ours = ours - problem.whole.bounds.log_jacobian(problem.whole.enter(x))
    tolerance = STORED_TOLERANCE + STORED_RELATIVE_TOLERANCE * np.abs(ours).max()
    gaps = (ours - sign * stored for sign in (1, -1))
    if all(np.quantile(np.abs(gap - np.median(gap)), 0.9) > tolerance for gap in gaps):
        changed = restored_names(problem.snapshot)
        hint = f" ({quoted(changed)} changed since, and could not be put back)" if changed else ""
        raise BridgeError(
            "The trace was sampled from another model: its log density differs from this one's, as it does with "
            f"another prior or other data{hint}. Pass the model that it was sampled from, or sample this one."
        )
