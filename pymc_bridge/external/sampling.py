"""`bridge_sampling`, and the record that it returns."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral as Integer
from typing import Any

import numpy as np

from pymc_bridge.core.budget import integrate_within_limit, too_few_evaluations
from pymc_bridge.core.counter import OutOfEvaluationsError
from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.diagnostics import Verdict, worst
from pymc_bridge.core.draws import Draws, evenly
from pymc_bridge.core.integrate import Integral
from pymc_bridge.core.modes.search import ModeHints
from pymc_bridge.core.numerics.statistics import r_hat
from pymc_bridge.core.proposals.candidates import check_dense_size
from pymc_bridge.core.proposals.maps.affine import covariance
from pymc_bridge.core.settings import MAX_FRUGAL_SIZE, Settings
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.external.columns import about_unvisited_ranges, refuse_ignored_columns
from pymc_bridge.external.inputs import Table, as_evaluate, check_rank, read_bounds, read_draws
from pymc_bridge.messages import Code, Message
from pymc_bridge.pipeline.messages import about_draws, about_nan, about_target
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.runtime import Seed, generator, running

# A log posterior written in Python is as slow as a compiled one that takes this much work.
WORK, MAX_EVALUATIONS = 2**15, 2**18
# Fewer draws cannot choose among proposals, and get the textbook one.
MIN_DRAWS_TO_TUNE = 40


@dataclass(frozen=True)
class ProposalMoments:
    """Mean and covariance of the draws that the proposal is fitted to, with any bounds removed."""

    mean: Array
    cov: Array


@dataclass(frozen=True)
class BridgeResult:
    """What `bridge_sampling` returns. The diagnostics are those of the stored format."""

    log_marginal: float
    re_sd: float  #: The relative error of the marginal likelihood, which is the error of its log.
    reliable: bool
    converged: bool
    n_iter: int
    iter_history: Array  #: The log marginal likelihood after each iteration.
    proposal: ProposalMoments
    overlap: float
    pareto_k_proposal: float
    pareto_k_posterior: float
    weight_ess: float
    largest_weight: float
    r_hat: float
    n_modes: int
    n_own_draws: int  #: Draws that were taken in place of the given ones; 0 if those were used.
    n_evaluations: int
    n_nan: int  #: Proposal points at which the log posterior was NaN. They count as zero density.
    messages: tuple[str, ...]

    @property
    def mcse(self) -> float:
        """Another name for ``re_sd``."""
        return self.re_sd


def bridge_sampling(
    draws: Any,
    log_posterior: Callable[[Array], Any],
    *,
    n_proposal: int | None = None,
    max_iter: int = 1000,
    tol: float = 1e-10,
    split: bool = True,
    verbose: bool = False,
    gradient: Callable[[Array], Any] | None = None,
    lower: Any = None,
    upper: Any = None,
    vectorized: bool = False,
    target_mcse: float = 0.01,
    max_evaluations: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> BridgeResult:
    """Estimate a log marginal likelihood from the draws of any sampler.

    Modes that no chain visited are not looked for, and the priors are taken as written.

    Parameters
    ----------
    draws : array or DataFrame
        Shaped (draw,), (draw, parameter) or (chain, draw, parameter), in the order of sampling.
        In a DataFrame, ``chain`` or ``chain__`` tells the chains apart; those, ``draw`` and
        other names that end in two underscores are no parameters.
    log_posterior : callable
        Log likelihood plus log prior at a vector of parameters, with every constant.
    n_proposal : int, optional
        About how many proposal points to use. By default enough for ``target_mcse``.
    max_iter : int
    tol : float
        The iteration stops once the log estimate changes by less.
    split : bool
        False fits a Gaussian and bridges on the same draws, which biases the estimate low.
        The result is then not reliable.
    verbose : bool
        Whether to print the iteration path.
    gradient : callable, optional
        The gradient of ``log_posterior``. With it the error is smaller in hierarchical models.
    lower, upper : float, sequence or mapping, optional
        Bounds of the parameters; None or infinity for none. Their Jacobians are applied here.
    vectorized : bool
        Whether both functions take (point, parameter) arrays.
    target_mcse : float
        The error, in nats, that the run is sized to stay under.
    max_evaluations : int, optional
        The most points at which ``log_posterior`` is evaluated; 262,144 by default. A function
        that is not vectorized usually needs under 4,000.
    random_seed : int or Generator, optional
    progressbar : bool
    executor : concurrent.futures.Executor, optional
        Where to evaluate batches of points.

    Returns
    -------
    BridgeResult

    Examples
    --------
    >>> pb.bridge_sampling(draws, lambda x: 2 * np.log(x[0]) - x[0], lower=0).log_marginal
    """
    if not callable(log_posterior) or not (gradient is None or callable(gradient)):
        raise BridgeError("Pass the draws first, and functions as `log_posterior` and `gradient`.")
    counts = (max_iter, 1 if n_proposal is None else n_proposal)
    if not (all(isinstance(count, Integer) and count > 0 for count in counts) and tol > 0):
        raise BridgeError("`n_proposal` and `max_iter` must be positive integers, and `tol` positive.")
    table, rng = read_draws(draws), generator(random_seed)
    if gradient is None:
        check_dense_size(len(table.names))
    bounds = read_bounds(lower, upper, table)
    method = "auto" if split and len(table.x) >= MIN_DRAWS_TO_TUNE else "normal"
    limit = MAX_EVALUATIONS + 64 * (n_proposal or 0) if max_evaluations is None else max_evaluations
    is_slow = not (vectorized or n_proposal) and len(table.names) <= MAX_FRUGAL_SIZE
    options = {
        "n_proposal": n_proposal,
        "max_iter": max_iter,
        "tol": tol,
        "split": split,
        "frugal_budgets": int(is_slow),
    }
    settings = replace(settings_for(method, target_mcse, limit), work=WORK, **options)  # type: ignore[arg-type]
    with running(progressbar, executor) as runtime, runtime.counter.allowing(limit):
        x = bounds.unconstrain(table.x)
        if gradient is None or len(x) > x.shape[1]:  # with a gradient, a hierarchy needs no covariance
            check_rank(x, table)
        # A user's function need not be safe across threads.
        as_given = runtime.density(as_evaluate(log_posterior, gradient, vectorized), gradient is not None, workers=1)
        density = bounds.unconstrained(as_given)
        try:
            refuse_ignored_columns(table, bounds, as_given)
            ranges = list(about_unvisited_ranges(table, x, density))
        except OutOfEvaluationsError:
            raise too_few_evaluations(settings) from None
        draws_of = partial(_checked_draws, table, x, density)
        integral = integrate_within_limit(draws_of, density, settings, ModeHints(), rng)
        result = _record(integral, x, table.chain, runtime.counter.done, ranges, settings)
    if verbose:
        print("\n".join(f"iteration {i}: {value:.10f}" for i, value in enumerate(result.iter_history, 1)))
    warn(result.messages)
    return result


def _checked_draws(table: Table, x: Array, density: Density, at_most: int) -> Draws:
    draws = Draws.of_some_rows(x, table.chain, density, at_most)
    if (bad := np.arange(len(x))[evenly(len(x), at_most)][~np.isfinite(draws.log_density)]).size:
        raise BridgeError(
            f"log_posterior is not finite at some of the draws, such as draw {bad[0]}, "
            f"{table.x[bad[0]].tolist()}. Pass the function that was sampled, and its draws on the same scale."
        )
    return draws


def _record(
    integral: Integral, x: Array, chain: Array, n_evaluations: int, ranges: Sequence[Message], settings: Settings
) -> BridgeResult:
    verdict = worst([*(Verdict(message) for message in ranges if message.code is Code.missing_bound), integral.verdict])
    verdict.raise_if_refused()
    largest_r_hat = r_hat(x, chain)
    reasons = [verdict.reason] if verdict.reason else [*(ranges or about_draws(integral, largest_r_hat))]
    if verdict.reliable and settings.method == "auto" and not settings.n_proposal:
        reasons += about_target(integral.mcse, settings)
    arrays = integral.path, x.mean(0), covariance(x)
    for array in arrays:
        array.flags.writeable = False
    return BridgeResult(
        log_marginal=integral.log_marginal,
        re_sd=integral.mcse,
        reliable=verdict.reliable,
        iter_history=arrays[0],
        proposal=ProposalMoments(*arrays[1:]),
        n_evaluations=n_evaluations,
        r_hat=largest_r_hat,
        messages=tuple(map(str, [*reasons, *about_nan(integral, "Pass `lower` and `upper`.")])),
        **integral.statistics,
    )
