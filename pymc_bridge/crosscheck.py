"""Several estimators on one fit, side by side."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ._compat import Trace
from .belonging import check_draws
from .compute import settings_for
from .core import rivals
from .core.draws import Draws
from .core.integrate import integrate
from .core.recipes import MAX_DENSE
from .core.tempering import log_likelihood, stepping_stone
from .core.weighting import Weights
from .errors import BridgeError, warn
from .model.trace import MIN_DRAWS
from .normalisation import Correction, corrected, corrections, prior_draws, prior_space
from .problem import Declarations, Problem, Space, prepare
from .runtime import Seed, generator, working

Row = dict[str, Any]

COLUMNS = ["log_marginal", "mcse", "difference", "trustworthy", "agrees", "weight_ess", "largest_weight", "note"]
FROM_PRIOR = ("prior_mean", "harmonic_mean", "stepping_stone")
FAILS = "known to fail: never report it"
# In combined standard errors. The stepping stone's own error rests on 16 islands.
MAX_GAP = 4.0


def compare_estimators(
    idata: Trace,
    model: Any = None,
    *,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    transformed: Mapping[str, str] | None = None,
    random_seed: Seed = None,
) -> pd.DataFrame:
    """Estimate one log marginal likelihood in seven ways. Nothing is stored in the trace.

    Parameters
    ----------
    idata, model, potentials, improper, transformed, random_seed
        As in `compute_log_marginal`.

    Returns
    -------
    DataFrame
        Rows ``bridge``, ``importance``, ``reciprocal_importance``, ``laplace``, ``prior_mean``,
        ``harmonic_mean`` and ``stepping_stone``. Columns ``log_marginal``, ``mcse``,
        ``difference`` (from the bridge), ``trustworthy`` (whether the error can be believed),
        ``agrees`` (for trustworthy rows, with all the others), ``weight_ess``,
        ``largest_weight`` and ``note``. ``attrs["agree"]`` says whether all those agree.
    """
    rng = generator(random_seed)
    with working() as tally:
        problem = _checked(prepare(idata, model, Declarations(potentials, improper, transformed), tally=tally))
        found = corrections(problem, settings_for(), rng)
        rows = _from_posterior(problem, problem.draws, found, rng)
        if problem.audit.improper:
            rows |= {name: _row((np.nan, np.nan), [], note="needs a proper prior") for name in FROM_PRIOR}
        else:
            prior, draws = _prior(problem, rng)
            rows |= _averages(problem, prior, draws, problem.draws, found)
            path = stepping_stone(draws, prior.density, problem.density, problem.n_terms, rng)
            note = "" if path.reliable else "the tempered chains mixed poorly"
            rows["stepping_stone"] = _row((path.log_ratio, path.mcse), _of_likelihood(found), path.reliable, note)
    table = pd.DataFrame(list(rows.values()), list(rows), COLUMNS)
    table["difference"] = table["log_marginal"] - rows["bridge"]["log_marginal"]
    trusted = [name for name, row in rows.items() if row["trustworthy"]]
    clashes = [pair for pair in combinations(trusted, 2) if _gap(*(rows[name] for name in pair)) > MAX_GAP]
    agrees = {name: not any(name in pair for pair in clashes) for name in trusted}
    table["agrees"] = pd.Series(agrees, dtype="boolean")
    table.attrs = {"agree": not clashes and "bridge" in trusted}
    if not table.attrs["agree"]:
        warn(
            rows["bridge"]["note"]
            or f"Estimators disagree: {clashes} lie over {MAX_GAP:g} errors apart. Look for a missed mode."
        )
    return table


def estimators_by_draws(
    idata: Trace,
    model: Any = None,
    *,
    n_draws: Sequence[int] | None = None,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    transformed: Mapping[str, str] | None = None,
    random_seed: Seed = None,
) -> pd.DataFrame:
    """The estimators that use draws, on more and more of them.

    Parameters
    ----------
    n_draws : sequence of int, optional
        Numbers of draws, over all chains, taken from the start of each. By default five steps
        up to all of them. The prior mean gets as many prior draws, up to 2,400.
    idata, model, potentials, improper, transformed, random_seed
        As in `compute_log_marginal`.

    Returns
    -------
    DataFrame
        Columns ``estimator``, ``n_draws``, ``log_marginal`` and ``mcse``.
    """
    rng, records = generator(random_seed), []
    with working() as tally:
        problem = _checked(prepare(idata, model, Declarations(potentials, improper, transformed), tally=tally))
        n_chains, length, _ = problem.sample.x.shape
        total = n_chains * length
        sizes = np.geomspace(min(100, total), total, 5).round() if n_draws is None else np.asarray(n_draws)
        if not (sizes.size and np.all((sizes >= MIN_DRAWS) & (sizes <= total))):
            raise BridgeError(f"`n_draws` must list numbers from {MIN_DRAWS} to the trace's {total}.")
        found = corrections(problem, settings_for(), rng)
        prior = None if problem.audit.improper else _prior(problem, rng)
        for per_chain in np.unique(-(-sizes.astype(int) // n_chains)):
            draws = problem.draws[np.arange(total) % length < per_chain]
            rows = _from_posterior(problem, draws, found, rng, with_laplace=False)
            rows |= _averages(problem, prior[0], prior[1][: len(draws)], draws, found) if prior else {}
            records += [(name, len(draws), row["log_marginal"], row["mcse"]) for name, row in rows.items()]
    return pd.DataFrame(records, columns=["estimator", "n_draws", "log_marginal", "mcse"])


def _checked(problem: Problem) -> Problem:
    if problem.posterior is None:
        raise BridgeError("The model has no free parameters, so compute_log_marginal is exact and needs no check.")
    check_draws(problem)
    return problem


def _row(
    estimate: rivals.Estimate,
    found: Sequence[Correction],
    trustworthy: bool = False,
    note: str = "",
    weights: Weights | None = None,
) -> Row:
    value, mcse = corrected(*estimate, found)
    return {
        "log_marginal": value,
        "mcse": mcse,
        "trustworthy": bool(trustworthy and np.isfinite(estimate).all()),
        "weight_ess": weights.ess if weights else np.nan,
        "largest_weight": weights.largest_share if weights else np.nan,
        "note": note,
    }


def _from_posterior(
    problem: Problem, draws: Draws, found: Sequence[Correction], rng: np.random.Generator, with_laplace: bool = True
) -> dict[str, Row]:
    integral = integrate(draws, problem.density, settings_for().for_terms(problem.n_terms), problem.hints, rng)
    fault = integral.fault() if with_laplace else None  # a few draws are meant to be seen struggling
    weighed = integral.main.run.weighed
    tame, sound = weighed.weights.tame, not (fault or weighed.proposal_only)
    rows = {
        "bridge": _row((integral.log_marginal, integral.mcse), found, not fault, fault or ""),
        "importance": _row(rivals.importance(integral), found, tame, "" if tame else "heavy weights", weighed.weights),
        "reciprocal_importance": _row(
            rivals.reciprocal_importance(integral), found, sound, "" if sound else "poor draws"
        ),
    }
    if with_laplace:
        value = rivals.laplace_at_mode(draws, problem.density) if draws.size <= MAX_DENSE else (np.nan, np.nan)
        note = "an approximation at one mode" if np.isfinite(value[0]) else "no peak, or too many parameters"
        rows["laplace"] = _row(value, found, note=note)
    return rows


def _prior(problem: Problem, rng: np.random.Generator) -> tuple[Space, Draws]:
    whole = [*problem.snapshot.model.free_RVs, *problem.audit.prior_potentials]
    space = prior_space(whole, problem)
    return space, prior_draws(whole, space, problem, rng)


def _of_likelihood(found: Sequence[Correction]) -> list[Correction]:
    """An average over the prior has no use for the prior's constant."""
    return [correction for correction in found if not correction.of_prior]


def _averages(
    problem: Problem, prior: Space, before: Draws, after: Draws, found: Sequence[Correction]
) -> dict[str, Row]:
    rows = {}
    for name, draws, sign in (("prior_mean", before, 1), ("harmonic_mean", after, -1)):
        terms = sign * log_likelihood(draws.x, prior.density, problem.density)
        value, error = rivals.log_mean(terms, draws.chain)
        rows[name] = _row((sign * value, error), _of_likelihood(found), note=FAILS, weights=Weights.of(terms))
    return rows


def _gap(a: Row, b: Row) -> float:
    return float(abs(a["log_marginal"] - b["log_marginal"]) / np.hypot(a["mcse"], b["mcse"]))
