"""The verdict on an estimate, and every threshold that decides one."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from pymc_bridge.core.bridge.equation import MAX_ITER
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.statistics import effective_sample_size, normalised_weights, pareto_k, weight_ess
from pymc_bridge.errors import BridgeError
from pymc_bridge.messages import Code, Message

# Importance weights with a heavier tail converge too slowly to use (Vehtari et al. 2024).
MAX_PARETO_K = 0.7
# A weight with less of the total moves the estimate by under a fifth of the default target error.
HARMLESS_WEIGHT = 2e-3
# One under this many times the mean is harmless too: Pareto k is free of scale, and can find a tail among those.
EVEN_WEIGHT = 2.0
# The variance of fewer effective weights is too noisy to give an error.
MIN_WEIGHT_ESS = 200
# Two right estimates lie this many standard errors apart once in 16,000 times.
MAX_DISAGREEMENT = 4.0
# Beyond this, even standard errors that are a third too small do not explain the gap.
FOREIGN_DISAGREEMENT = 6.0
# Above this rank-normalised R-hat, chains have not converged. Vehtari et al. (2021) ask for 1.01, which
# short chains that have converged often exceed in some parameter.
MAX_R_HAT = 1.1
# Ranks bound R-hat: one chain of four that does not overlap the rest gives about 1.5.
SEPARATE_R_HAT = 1.4
# The user's draws enter the estimate only beside a proposal that hardly needs them: one with this much overlap,
# and whose squared error times its evaluations is this small. Measured: poorer ones hid necks that draws missed.
TRUSTED_OVERLAP, TRUSTED_UNIT_VARIANCE = 0.6, 0.1
# So is one that loses overlap only to its own heavy tails, which on so few globals reach far past any draw.
IDEAL_OVERLAP, IDEAL_GLOBALS = 0.93, 6
# A proposal with less is all but exact. Beside a funnel it has to be, since samplers miss the neck.
EXACT_UNIT_VARIANCE = 0.003
# A weight of this many times the mean, beside such a proposal, marks a tail that the draws lack.
TRUSTED_WEIGHT = 8.0
# New draws are taken on weaker evidence than a verdict needs, since a false alarm only costs time.
SUSPECT_DISAGREEMENT = 3.0
# The estimate rests on the draws in the overlap, and the error of a mean of under 20 is not normal.
MIN_OVERLAP, MIN_OVERLAPPING_DRAWS = 0.02, 20
# An estimated error cannot exceed about 1, and is not credible above 0.3 (Micaletto and Vehtari 2025).
MAX_MCSE = 0.2
# A peak with less of the mass, in logs, is below the error of all but the smallest models.
NEGLIGIBLE_LOG_SHARE = -12.0
# The mass of modes that are left out is known only to a factor of a few, so it may only be a small part of the error.
MAX_NEGLECTED_SHARE = 0.03
# More NaN than this among the proposal points is not just overflow in their far tails.
NOTABLE_NAN_SHARE = 2e-3
# Less unvisited mass than the first, or misallocated mass than the second, hardly changes a posterior summary.
NOTABLE_UNVISITED, NOTABLE_MISALLOCATED = 0.01, 0.1
# In standard deviations. A tail that falls more slowly than 1 / x over this distance has no finite integral.
RUNAWAY_DISTANCE = 30.0
# Absolute and relative. They allow for samplers that store the log density in single precision.
STORED_TOLERANCE, STORED_RELATIVE_TOLERANCE = 0.02, 2e-6
# Unconstrained values round to an upper bound from about 37, so draws beyond 25 are probed half as far again.
NEAR_ROUNDING, ROUNDING_PROBE = 25.0, 1.5
# In logs. A likelihood whose total over its outcomes is nearer to 1 is normalised: series and quadrature inside a
# density are about as exact as the first, and our sum over a wide range of counts as the second.
NORMALISED_INTEGRAL, NORMALISED_SUM = 1e-4, 2e-3
# The share of a posterior beyond its most extreme draw is exponential, with a mean of one effective draw's share.
MAX_UNVISITED_DRAWS = 15
# Beyond this spread of log estimates, 16 islands miss the rare high ones that carry the mean.
MAX_ISLAND_SPREAD = 1.5
# How often repeats with true errors are said to disagree.
FALSE_ALARM_RATE = 1e-3

RESAMPLE = "Sample the model with pm.sample() until the chains converge."
USE_AUTO = "Use method='auto', which takes draws of its own, or sample with pm.sample() until the chains converge."
HARD_POSTERIOR = "Use method='auto' with a larger max_evaluations, or reparameterise the model."


@dataclass(frozen=True)
class WeightDiagnostics:
    """Of a set of importance weights."""

    pareto_k: float
    ess: float
    largest_share: float

    @classmethod
    def of(cls, log_weights: Array) -> "WeightDiagnostics":
        return cls(pareto_k(log_weights), weight_ess(log_weights), float(normalised_weights(log_weights).max()))

    @property
    def light_tailed(self) -> bool:
        return not self.pareto_k > MAX_PARETO_K or self._is_harmless

    @property
    def _is_harmless(self) -> bool:
        return self.largest_share < max(HARMLESS_WEIGHT, EVEN_WEIGHT / self.ess)

    @property
    def reliable(self) -> bool:
        """Whether importance sampling alone would have a true error."""
        return self.light_tailed and self.ess >= MIN_WEIGHT_ESS

    @property
    def unseen_share(self) -> float:
        """The mass above the largest weight, if a Pareto tail of infinite variance continues there."""
        k = min(self.pareto_k, 0.9)
        return self.largest_share * k / (1 - k) if k > 0.5 and not self._is_harmless else 0.0


@dataclass(frozen=True)
class Diagnostics:
    """What the verdict on one bridge reads."""

    log_marginal: float
    mcse: float
    converged: bool
    n_iter: int
    overlap: float
    posterior_ess: float
    disagreement: float
    misses_mass: bool
    unfinished_search: bool = False
    needs_more_evaluations: bool = False  # for draws of our own
    neglected_share: float = 0.0  # of modes that the proposal leaves out
    # The rest are of estimators that take the user's draws as they are.
    r_hat: float = np.nan
    biased_score: bool = False
    fitted_to_same_draws: bool = False

    @property
    def suspects_draws(self) -> bool:
        return not self.disagreement < SUSPECT_DISAGREEMENT or self.misses_mass

    @property
    def foreign_draws(self) -> bool:
        return self.disagreement > FOREIGN_DISAGREEMENT or self.biased_score


@dataclass(frozen=True)
class Verdict:
    """Reliable without a reason. With one it is unreliable, or refused."""

    reason: Message | None = None
    refused: bool = False

    @property
    def reliable(self) -> bool:
        return self.reason is None

    def raise_if_refused(self) -> None:
        if self.refused:
            raise BridgeError(str(self.reason))


def trusts_draws(overlap: float, unit_variance: float, n_globals: int, has_funnel: bool) -> bool:
    """Whether a pilot's proposal is good enough for the user's draws to be the posterior side."""
    if has_funnel:
        return overlap > TRUSTED_OVERLAP and unit_variance < EXACT_UNIT_VARIANCE
    is_ideal = overlap > IDEAL_OVERLAP and 0 < n_globals <= IDEAL_GLOBALS
    return is_ideal or (overlap > TRUSTED_OVERLAP and unit_variance < TRUSTED_UNIT_VARIANCE)


def judge(found: Diagnostics, of_user_draws: bool) -> Verdict:
    """Only the user's own draws can be refused: with ours, the inputs do describe the quantity."""
    if not np.isfinite([found.log_marginal, found.mcse]).all():
        return Verdict(Message(Code.no_overlap, "the proposal never reached the posterior.", RESAMPLE), refused=True)
    if found.r_hat > SEPARATE_R_HAT:
        return Verdict(Message(Code.unconverged_chains, f"R-hat is {found.r_hat:.2f}.", USE_AUTO), refused=True)
    if found.needs_more_evaluations:
        text = "this posterior needs more than max_evaluations allowed, to find any mass that your draws miss."
        return Verdict(Message(Code.out_of_evaluations, text, "Raise it tenfold."))
    reason = _reason(found)
    if of_user_draws and found.foreign_draws and found.converged:
        text = (
            "they are not from this model's posterior. They may come from another prior, other data, "
            "an approximation such as ADVI, or chains that miss part of it."
        )
        return Verdict(Message(Code.foreign_draws, text, USE_AUTO), refused=True)
    return Verdict(reason)


def _reason(found: Diagnostics) -> Message | None:
    overlap, ess = found.overlap, found.posterior_ess
    if not found.converged:
        text = f"the iteration was still moving after {found.n_iter} steps."
        return Message(Code.not_converged, text, "Raise max_iter." if found.n_iter < MAX_ITER else HARD_POSTERIOR)
    if overlap < MIN_OVERLAP or overlap * ess < MIN_OVERLAPPING_DRAWS or found.mcse > MAX_MCSE:
        text = f"the proposal shares {overlap:.1%} of its mass with the posterior, on {ess:.0f} effective draws."
        return Message(Code.poor_overlap, text, HARD_POSTERIOR)
    if found.fitted_to_same_draws:
        text = "the proposal was fitted to the draws that it is bridged with, which makes the estimate too low."
        return Message(Code.biased_estimate, text, "Pass split=True.")
    if found.r_hat > MAX_R_HAT:
        return Message(Code.chains_disagree, f"R-hat is {found.r_hat:.2f}.", USE_AUTO)
    if found.unfinished_search or found.neglected_share > MAX_NEGLECTED_SHARE:
        remedy = "Identify the labels or signs in the model, or use priors that rule out most of the modes."
        return Message(Code.too_many_modes, "the search was still finding modes of some mass when it ended.", remedy)
    if found.disagreement > MAX_DISAGREEMENT or found.misses_mass:
        return Message(Code.missed_mass, "the proposal found mass that the draws did not.", HARD_POSTERIOR)
    return None


def judge_prior(integral: Verdict, names: str) -> Verdict:
    """The verdict on a correction, from that on the integral of the prior of some variables."""
    reason = Message(Code.hard_prior, f"the mass of {names} is uncertain.", "Use pm.Truncated or a built-in prior.")
    return integral if integral.reliable else Verdict(reason)


def judge_likelihood(log_mass: float, name: str) -> Verdict:
    """`log_mass` is the log of a likelihood's total over the outcomes of an observation, or NaN if that is unknown."""
    if not abs(log_mass) > 0:
        return Verdict()
    total = f"{np.exp(log_mass):.4g}" if log_mass < np.log(1e6) else "no finite number"
    text = f"over all outcomes of one observation, that of {name!r} adds up to {total} and not to 1."
    remedy = (
        "Write it with every constant, and with -inf outside its support. If every model to be compared lacks "
        f"the same constant, pass improper={[name]}."
    )
    return Verdict(Message(Code.unnormalised_likelihood, text, remedy))


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The first that is refused, or else the first that is unreliable."""
    return max(verdicts, key=lambda verdict: (verdict.refused, not verdict.reliable), default=Verdict())


def judge_repeats(spread_ratio: float, n_repeats: int) -> Verdict:
    """`spread_ratio` is the standard deviation of independent estimates over their stated error."""
    if stats.chi2.sf((n_repeats - 1) * spread_ratio**2, n_repeats - 1) >= FALSE_ALARM_RATE:
        return Verdict()
    text = f"their spread is {spread_ratio:.2g} times their stated error."
    return Verdict(Message(Code.repeats_disagree, text, "Check that all are of one model, and that they converged."))


def misses_mass(at_draws: Array, at_points: Array, draws_ess: float) -> bool:
    """Whether much of the mass lies at log ratios above any draw's. For n true draws about 1 / n does."""
    limit = max(15 / at_draws.size, 8 / draws_ess)
    beyond = normalised_weights(at_points)[at_points > at_draws.max()]
    # The cap makes it take at least four points, since one may be chance.
    return bool(np.minimum(beyond, limit / 3).sum() > 1.01 * limit)


def ratios_differ(*samples: tuple[Array, Array]) -> bool:
    """Whether two sets of draws, each given by its log ratios and chains, put unlike sums into the bridge."""
    summands = [(special.expit(-log_ratios), chain) for log_ratios, chain in samples]
    error = np.sqrt(sum(values.var() / effective_sample_size(values, chain) for values, chain in summands))
    return bool(np.ptp([values.mean() for values, _ in summands]) > FOREIGN_DISAGREEMENT * error)


def has_biased_score(draws: Draws, density: Density) -> bool:
    """Whether some gradient's mean is far from the zero that it has under a posterior without walls."""
    if draws.gradient is None:
        return False
    offsets = np.nan_to_num(draws.gradient.mean(0) / draws.gradient.std(0))
    column = np.abs(offsets).argmax()
    ess = effective_sample_size(draws.gradient[:, column], draws.chain)
    if abs(offsets[column]) <= max(1, FOREIGN_DISAGREEMENT / np.sqrt(ess)):
        return False
    uphill = draws.x.copy()
    uphill[:, column] += np.sign(offsets[column]) * draws.x[:, column].std()
    return bool(np.isfinite(density.value(uphill)).all())


def matches_stored_density(ours: Array, stored: Array) -> bool:
    """Whether a sampler's log density is ours at nine draws in ten, up to its sign and a constant."""
    tolerance = STORED_TOLERANCE + STORED_RELATIVE_TOLERANCE * np.abs(ours).max()
    gaps = (ours - sign * stored for sign in (1, -1))
    # Draws that were reordered and then renumbered still have the same values.
    reordered = any(np.ptp(np.sort(ours) - np.sort(sign * stored)) < tolerance / 100 for sign in (1, -1))
    return reordered or any(np.quantile(np.abs(gap - np.median(gap)), 0.9) <= tolerance for gap in gaps)


def cut_by_rounding(draws: Draws, density: Density, columns: Array) -> Array:
    """Those of some transformed columns in which rounding ends the density just beyond the draws."""
    x, cut = draws.x[:, columns], [columns[:0]]
    for rows in (x.argmin(0), x.argmax(0)):
        extremes = x[rows, np.arange(len(columns))]
        far = np.flatnonzero((np.abs(extremes) > NEAR_ROUNDING) & (np.ptp(x, axis=0) > NEAR_ROUNDING))
        if far.size:
            beyond = draws.x[rows[far]]
            beyond[np.arange(len(far)), columns[far]] *= ROUNDING_PROBE
            cut.append(columns[far[~np.isfinite(density.value(beyond))]])
    return np.concatenate(cut)


def is_improper(draws: Draws, density: Density, columns: Array) -> bool:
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
