"""Several estimators on one fit, side by side."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pymc_bridge._compat import Trace
from pymc_bridge.analyses.fit import prepare_fit
from pymc_bridge.core.bridge import alternatives
from pymc_bridge.core.diagnostics import MAX_DISAGREEMENT, MAX_ISLAND_SPREAD, WeightDiagnostics
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.integrate import Integral
from pymc_bridge.core.numerics.tempering import log_likelihood
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.messages import Code, Message
from pymc_bridge.model.trace import MIN_DRAWS
from pymc_bridge.pipeline.corrections import Correction, corrected, corrections
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.integration import integrate_target
from pymc_bridge.pipeline.measurement import failing_conditions
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.prior_mass import Part, prior_draws, prior_target
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.runtime import Runtime, Seed, generator, running
from pymc_bridge.pipeline.target import Target, posterior_target
from pymc_bridge.pipeline.trace_checks import check_draws

Row = dict[str, Any]

COLUMNS = ["log_marginal", "mcse", "difference", "trustworthy", "agrees", "weight_ess", "largest_weight", "note"]
FROM_PRIOR = ("prior_mean", "harmonic_mean", "stepping_stone")
FAILS = "known to fail: never report it"


def compare_estimators(
    idata: Trace,
    model: Any = None,
    *,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    transformed: Mapping[str, str] | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Estimate one log marginal likelihood in seven ways. Nothing is stored in the trace.

    Parameters
    ----------
    idata, model, potentials, improper, transformed, random_seed, progressbar
        As in `compute_log_marginal`.

    Returns
    -------
    DataFrame
        Rows ``bridge``, ``importance``, ``reciprocal_importance``, ``laplace``, ``prior_mean``,
        ``harmonic_mean`` and ``stepping_stone``. Columns ``log_marginal``, ``mcse``,
        ``difference`` (from the bridge), ``trustworthy`` (whether the error can be believed),
        ``agrees`` (for trustworthy rows, with all the others), ``weight_ess``,
        ``largest_weight`` and ``note``. ``attrs["agree"]`` says whether all those agree.

    Examples
    --------
    >>> pb.compare_estimators(idata, model).attrs["agree"]
    """
    rng = generator(random_seed)
    with running(progressbar) as runtime:
        problem = prepare_fit(idata, model, Declarations(potentials, improper, transformed))
        target = _checked_target(problem, runtime)
        found = corrections(target, settings_for(), rng)
        integral = integrate_target(target, target.draws, settings_for(), rng)
        integral.verdict.raise_if_refused()
        rows = _bridge_rows(integral, found) | {"laplace": _laplace_row(target, found)}
        if problem.audit.improper:
            rows |= {name: _row((np.nan, np.nan), [], note="needs a proper prior") for name in FROM_PRIOR}
        else:
            prior, draws = _prior(target, rng)
            rows |= _averages(target, prior, draws, target.draws, found)
            value, spread = alternatives.stepping_stone(draws, prior.density, target.density, target.work, rng)
            reliable = spread < MAX_ISLAND_SPREAD
            note = "" if reliable else "the tempered chains mixed poorly, or ran out of evaluations"
            rows["stepping_stone"] = _row(value, _of_likelihood(found), reliable, note)
    table = pd.DataFrame(list(rows.values()), list(rows), COLUMNS)
    table["difference"] = table["log_marginal"] - rows["bridge"]["log_marginal"]
    reliable_rows = [name for name, row in rows.items() if row["trustworthy"]]
    clashes = [
        pair for pair in combinations(reliable_rows, 2) if _gap(*(rows[name] for name in pair)) > MAX_DISAGREEMENT
    ]
    agrees = {name: not any(name in pair for pair in clashes) for name in reliable_rows}
    table["agrees"] = pd.Series(agrees, dtype="boolean")
    table.attrs = {"agree": not clashes and "bridge" in reliable_rows}
    if not table.attrs["agree"]:
        text = f"{clashes} lie over {MAX_DISAGREEMENT:g} errors apart."
        warn([integral.verdict.reason or Message(Code.estimators_disagree, text, "Look for a missed mode.")])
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
    progressbar: bool = True,
) -> pd.DataFrame:
    """The estimators that use draws, on more and more of them.

    Parameters
    ----------
    n_draws : sequence of int, optional
        Numbers of draws, over all chains, taken from the start of each. By default five steps
        up to all of them. The prior mean gets as many prior draws, up to 2,400.
    idata, model, potentials, improper, transformed, random_seed, progressbar
        As in `compute_log_marginal`.

    Returns
    -------
    DataFrame
        Columns ``estimator``, ``n_draws``, ``log_marginal`` and ``mcse``.

    Examples
    --------
    >>> pb.estimators_by_draws(idata, model, n_draws=[400, 4000])
    """
    rng, records = generator(random_seed), []
    with running(progressbar) as runtime:
        problem = prepare_fit(idata, model, Declarations(potentials, improper, transformed))
        target = _checked_target(problem, runtime)
        n_chains, length, _ = problem.sample.x.shape
        total = n_chains * length
        sizes = np.geomspace(min(100, total), total, 5).round() if n_draws is None else np.asarray(n_draws)
        if not (sizes.size and np.all((sizes >= MIN_DRAWS) & (sizes <= total))):
            raise BridgeError(f"`n_draws` must list numbers from {MIN_DRAWS} to the trace's {total}.")
        found = corrections(target, settings_for(), rng)
        prior = None if problem.audit.improper else _prior(target, rng)
        for per_chain in np.unique(-(-sizes.astype(int) // n_chains)):
            draws = target.draws[np.arange(total) % length < per_chain]
            rows = _bridge_rows(integrate_target(target, draws, settings_for(), rng), found)
            rows |= _averages(target, prior[0], prior[1][: len(draws)], draws, found) if prior else {}
            records += [(name, len(draws), row["log_marginal"], row["mcse"]) for name, row in rows.items()]
    return pd.DataFrame(records, columns=["estimator", "n_draws", "log_marginal", "mcse"])


def _checked_target(problem: Problem, runtime: Runtime) -> Target:
    if not problem.n_parameters:
        raise BridgeError(
            "The model has no continuous parameters, so compute_log_marginal is exact and needs no check."
        )
    target = posterior_target(problem, runtime)
    check_draws(target)
    return target


def _row(
    estimate: tuple[float, float],
    found: Sequence[Correction],
    reliable: bool = False,
    note: str = "",
    weights: WeightDiagnostics | None = None,
) -> Row:
    value, mcse = corrected(*estimate, found)
    return {
        "log_marginal": value,
        "mcse": mcse,
        "trustworthy": bool(reliable and np.isfinite(estimate).all()),
        "weight_ess": weights.ess if weights else np.nan,
        "largest_weight": weights.largest_share if weights else np.nan,
        "note": note,
    }


def _bridge_rows(integral: Integral, found: Sequence[Correction]) -> dict[str, Row]:
    """The estimators that share the bridge's proposal."""
    verdict, estimate = integral.verdict, integral.estimate
    weights, good_draws = estimate.weights, verdict.reliable
    importance = integral.total(*alternatives.importance(estimate))
    reciprocal = integral.total(*alternatives.reciprocal_importance(estimate))
    return {
        "bridge": _row((integral.log_marginal, integral.mcse), found, verdict.reliable, str(verdict.reason or "")),
        "importance": _row(importance, found, weights.reliable, "" if weights.reliable else "heavy weights", weights),
        "reciprocal_importance": _row(reciprocal, found, good_draws, "" if good_draws else "poor draws"),
    }


def _laplace_row(target: Target, found: Sequence[Correction]) -> Row:
    value = alternatives.laplace_at_mode(target.draws, target.density)
    note = "an approximation at one mode" if np.isfinite(value[0]) else "no peak, or too many parameters"
    return _row(value, found, note=note)


def _prior(target: Target, rng: np.random.Generator) -> tuple[Target, Draws]:
    whole = Part(
        [*target.problem.audit.prior_potentials, *failing_conditions(target, rng)],
        list(target.problem.joint.layout.shapes),
    )
    prior = prior_target(target, whole)
    return prior, prior_draws(whole, prior, rng)


def _of_likelihood(found: Sequence[Correction]) -> list[Correction]:
    """An average over the prior does not depend on the prior's constant."""
    return [correction for correction in found if not correction.of_prior]


def _averages(
    target: Target, prior: Target, of_prior: Draws, of_posterior: Draws, found: Sequence[Correction]
) -> dict[str, Row]:
    rows = {}
    for name, draws, sign in (("prior_mean", of_prior, 1), ("harmonic_mean", of_posterior, -1)):
        log_values = sign * log_likelihood(draws.x, prior.density, target.density)
        value, error = alternatives.log_mean(log_values, draws.chain)
        rows[name] = _row(
            (sign * value, error), _of_likelihood(found), note=FAILS, weights=WeightDiagnostics.of(log_values)
        )
    return rows


def _gap(a: Row, b: Row) -> float:
    return float(abs(a["log_marginal"] - b["log_marginal"]) / np.hypot(a["mcse"], b["mcse"]))
