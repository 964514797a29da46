"""Checks, once the density is compiled, that the draws are the model's and can be integrated."""

import numpy as np

from pymc_bridge.core.diagnostics import cut_by_rounding, is_improper, matches_stored_density
from pymc_bridge.core.draws import Draws, evenly
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.data import restored_names
from pymc_bridge.model.layout import quoted
from pymc_bridge.pipeline.target import Target


def check_draws(target: Target, at_most: int | None = None) -> Draws:
    """Gives those that were checked, for at most so many evaluations."""
    problem, layout, draws = (
        target.problem,
        target.layout,
        target.draws if at_most is None else target.some_draws(at_most),
    )
    improper = [rv for rv in problem.audit.improper if rv in layout.shapes]
    if improper and is_improper(draws, target.density, layout.columns(improper)):
        raise BridgeError(
            f"The posterior is improper: the data do not confine {quoted(improper)}, and the draws run away. "
            "Use a proper prior."
        )
    transforms = problem.snapshot.model.rvs_to_transforms
    transformed = layout.columns([rv for rv in layout.shapes if transforms[rv] is not None])
    if (cut := cut_by_rounding(draws, target.density, transformed)).size:
        raise BridgeError(
            f"The posterior of {layout.names(cut)} lies so near a bound that rounding cuts it off. "
            "Use a prior with less mass at the bound."
        )
    if not np.isfinite(draws.log_density).all():
        raise BridgeError(
            f"The model gives {np.sum(~np.isfinite(draws.log_density))} of the draws no density, so they are not "
            "from its posterior. Pass the model that the trace was sampled from."
        )
    _check_stored_density(target, draws)
    return draws


def _check_stored_density(target: Target, draws: Draws) -> None:
    stored = target.stored_log_density
    if stored is None:
        return
    if not matches_stored_density(
        draws.log_density - target.bounds.log_jacobian(draws.x), stored[evenly(len(stored), len(draws))]
    ):
        changed = restored_names(target.problem.snapshot)
        hint = (
            f" (the trace's copy of {quoted(changed)} is not what was fitted, as when it is sliced)" if changed else ""
        )
        raise BridgeError(
            "The trace was sampled from another model: its log density differs from this one's, as it does with "
            f"another prior or other data{hint}. Pass the model that it was sampled from, and the whole "
            "trace with every variable."
        )
