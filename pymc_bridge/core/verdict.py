"""Whether the diagnostics of one run support its stated error."""

import numpy as np

from ..errors import BridgeError
from .density import Array, Density
from .draws import Draws
from .estimator import Run
from .statistics import effective_size
from .weighting import MAX_DISAGREEMENT

# Past the first R-hat the draws only shape the proposal, where that works. Past the second
# they cannot stand in for the posterior at all.
DOUBTFUL_R_HAT, HOPELESS_R_HAT = 1.1, 1.5
HOPELESS_DISAGREEMENT = 6.0
MIN_OVERLAP = 0.02
MIN_OVERLAPPING_DRAWS = 20
# An estimated error cannot exceed about 1, and is not to be believed near that (Micaletto and Vehtari 2025).
MAX_MCSE = 0.2
RUNAWAY_DISTANCE = 30.0

RESAMPLE = "Sample the model with pm.sample() until the chains converge."


def judge(run: Run, draws: Draws, r_hat: float) -> str | None:
    """Why the run is unreliable, if it is. Draws that are not of the posterior are refused."""
    weighed = run.weighed
    if not np.isfinite([weighed.best.log_marginal, weighed.mcse]).all():
        raise BridgeError(f"No overlap: the proposal never reached the posterior. {RESAMPLE}")
    if not weighed.best.converged:
        return f"Not converged: the iteration was still moving after {len(weighed.best.path)} steps. Raise max_iter."
    doubt = None if weighed.proposal_only else _doubt(run, r_hat)
    if doubt and r_hat > HOPELESS_R_HAT:
        raise BridgeError(f"The chains have not converged (R-hat {r_hat:.2f}). {RESAMPLE}")
    if doubt and (weighed.disagreement > HOPELESS_DISAGREEMENT or _off_centre(run, draws)):
        raise BridgeError(
            "The draws are not from this model's posterior: they may come from another prior, other data, "
            f"an approximation such as ADVI, or chains that miss part of it. {RESAMPLE}"
        )
    return doubt


def _doubt(run: Run, r_hat: float) -> str | None:
    even, mcse = run.weighed.even, run.weighed.mcse
    if even.overlap < MIN_OVERLAP or even.overlap * even.ess < MIN_OVERLAPPING_DRAWS or mcse > MAX_MCSE:
        return (
            f"Poor overlap: the proposal shares {even.overlap:.1%} of its mass with the posterior, on "
            f"{even.ess:.0f} effective draws. Take more draws, or reparameterise the model."
        )
    if r_hat > DOUBTFUL_R_HAT:
        return f"Chains disagree: R-hat is {r_hat:.2f}. Run them for longer, or reparameterise the model."
    if run.weighed.disagreement > MAX_DISAGREEMENT or run.weighed.misses_mass:
        return (
            "Missed mass: the proposal found mass that the chains did not. "
            "Raise target_accept, or reparameterise the model."
        )
    return None


def _off_centre(run: Run, draws: Draws) -> bool:
    """Whether some gradient's mean is far from the zero that it has under the posterior."""
    if draws.gradient is None or np.isinf(run.ratios.proposal).mean() > 0.5:  # walls shift that mean
        return False
    offsets = np.nan_to_num(np.abs(draws.gradient.mean(0)) / draws.gradient.std(0))
    worst = offsets.argmax()
    return bool(offsets[worst] > max(1, 6 / np.sqrt(effective_size(draws.gradient[:, worst], draws.chain))))


def runs_away(draws: Draws, density: Density, columns: Array) -> bool:
    """Whether the density fails to fall off, far beyond the draws, along some of the columns."""
    x = draws.thinned(1000).x[:, columns]
    scale = np.abs(x).max(0)  # the squares of runaway draws overflow
    _, lengths, axes = np.linalg.svd((x - x.mean(0)) / scale / np.sqrt(len(x)), full_matrices=False)
    spread = (x / scale).std(0)
    outward = x.mean(0) / scale / max(1e-300, np.abs(x.mean(0) / scale / spread).max())
    moves = np.vstack([np.diag(spread), lengths[:, None] * axes, outward]) * scale * RUNAWAY_DISTANCE
    base = draws.thinned(9)
    for move in (*moves, *-moves):
        far = base.x.copy()
        far[:, columns] += move
        if np.median(base.log_density - density.value(far)) < np.log(RUNAWAY_DISTANCE):
            return True
    return False
