"""Bayes factors for point nulls, intervals and orders, from the fit of the whole model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from pymc_bridge._compat import Trace
from pymc_bridge.analyses.fit import Fit, prepare_fit
from pymc_bridge.analyses.parsing import Hypothesis, parse
from pymc_bridge.comparison import evidence
from pymc_bridge.comparison.frame import Table
from pymc_bridge.compute import estimate
from pymc_bridge.core.diagnostics import MAX_DISAGREEMENT
from pymc_bridge.errors import BridgeError, warn
from pymc_bridge.messages import Code, Message
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.executors import run_with_progress
from pymc_bridge.pipeline.options import settings_for
from pymc_bridge.pipeline.runtime import Seed, generator, running
from pymc_bridge.pipeline.submodel import EmptyError
from pymc_bridge.pipeline.target import Constraint, posterior_target
from pymc_bridge.pipeline.trace_checks import check_draws
from pymc_bridge.results.group import describe, headline, messages_of, record

# What is left of the mass is found by subtraction up to this share, and otherwise integrated.
MAX_SUBTRACTED = 0.6
UNEQUAL_ORDERS = 0.01  # in logs


class Estimate(NamedTuple):
    log_value: float
    error: float


class Region(NamedTuple):
    """The integrals over it of the likelihood times the prior, and of the prior, in the scale of the whole model."""

    joint: Estimate
    prior: Estimate

    @classmethod
    def of(cls, result: xr.Dataset) -> "Region":
        found = record(result, "corrections")
        correction, error = float(result["correction"]), float(np.linalg.norm([c["mcse"] for c in found]))
        joint_error = np.sqrt(max(float(result["mcse"]) ** 2 - error**2, 0))
        return cls(
            Estimate(float(result["log_marginal_likelihood"]) - correction, joint_error), Estimate(-correction, error)
        )


def hypothesis(
    idata: Trace,
    model: Any,
    hypotheses: str | Sequence[str],
    *,
    scale: str = "kass-raftery",
    target_mcse: float = 0.01,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    transformed: Mapping[str, str] | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Test hypotheses about a model's parameters, from its one fit.

    Parameters
    ----------
    idata, model
        The fit of the whole model. Neither is changed.
    hypotheses : str or sequence of str
        Such as ``"slope = 0"``, ``"slope > 0"``, ``"abs(slope) < 0.1"``, ``"mu[a] < mu[b] < mu[c]"``
        or ``"a = 0 and b = 0"``. A name that is no identifier goes in backticks. An equality is
        the model with that variable fixed, and an inequality the model with its prior cut and
        normalised.
    scale : {"kass-raftery", "jeffreys"}
        The grades of ``evidence``.
    target_mcse, potentials, improper, transformed, random_seed, progressbar
        As in `compute_log_marginal`.
    executor : concurrent.futures.Executor, optional
        Where to compute the hypotheses.

    Returns
    -------
    DataFrame
        A row for each hypothesis: ``log_marginal``, ``mcse``, and against the whole model
        ``log_bf``, ``log_bf_mcse``, ``bf`` and ``evidence``; ``warning``; and for inequalities
        ``log_bf_complement`` and ``log_bf_complement_mcse``, against their opposite.

    Examples
    --------
    >>> pb.hypothesis(idata, model, ["slope = 0", "slope > 0"])
    """
    texts: list[Any] = list(dict.fromkeys(hypotheses)) if isinstance(hypotheses, list | tuple) else [hypotheses]
    if not texts:
        raise BridgeError("No hypothesis was given. Pass one such as 'slope = 0'.")
    settings, rng = settings_for(target_mcse=target_mcse), generator(random_seed)
    evidence.grades(scale)
    with running(progressbar) as runtime:
        problem = prepare_fit(idata, model, Declarations(potentials, improper, transformed))
        parsed = [parse(text, problem) for text in texts]
        target = posterior_target(problem, runtime, pinnable=[pin for own in parsed for pin in own.constraint.pins])
        fit = Fit.of(None, target, check_draws(target), settings, rng)
        whole = estimate(target, settings, rng, survey=fit.survey)
        jobs = (
            partial(_test, own, fit, whole, scale, seed)
            for own, seed in zip(parsed, rng.spawn(len(parsed)), strict=True)
        )
        tested = []
        for text, outcome in zip(texts, run_with_progress(jobs, len(texts), executor, "Hypotheses"), strict=True):
            if isinstance(outcome, BridgeError):
                raise BridgeError(f"In the hypothesis {text!r}: {outcome}") from None
            if isinstance(outcome, Exception):
                raise outcome
            tested.append(outcome)
    rows, messages = zip(*tested, strict=True)
    table = Table(rows, pd.Index(texts, name="hypothesis"))
    table.insert(4, "bf", evidence.bayes_factors(table["log_bf"].to_numpy()))
    table.attrs = {"whole": describe(whole), "words": {own.text: own.words for own in parsed}}
    own = [
        f"{text!r}: {m}"
        for text, found in zip(texts, messages, strict=True)
        for m in found
        if m not in messages_of(whole)
    ]
    warn([*messages_of(whole), *own])
    return table


def _test(
    own: Hypothesis, fit: Fit, whole: xr.Dataset, scale: str, rng: np.random.Generator
) -> tuple[dict[str, Any], list[Message]]:
    with running():
        results = [fit.result(own.constraint, rng)]
        complement = Estimate(np.nan, np.nan)
        if own.constraint.restriction and not own.constraint.pins:
            complement, pieces = _against_complement(own, fit, results[0], whole, rng)
            results += pieces
    value, error = float(results[0]["log_marginal_likelihood"]), float(results[0]["mcse"])
    log_bf, worst = (
        value - float(whole["log_marginal_likelihood"]),
        min([*results, whole], key=lambda r: bool(r["reliable"])),
    )
    unequal = list(_about_order(own, Region.of(results[0]).prior, Region.of(whole).prior))
    row = {
        "log_marginal": value,
        "mcse": error,
        "log_bf": log_bf,
        "log_bf_mcse": float(np.hypot(error, whole["mcse"])),
        "evidence": evidence.in_words(
            log_bf if worst["reliable"] else np.nan, "the hypothesis", "the whole model", scale
        ),
        "warning": "; ".join(filter(None, [headline(worst), *(m.code.value.lower() for m in unequal)])),
        "log_bf_complement": complement.log_value,
        "log_bf_complement_mcse": complement.error,
    }
    return row, [*messages_of(worst), *unequal]


def _against_complement(
    own: Hypothesis, fit: Fit, result: xr.Dataset, whole: xr.Dataset, rng: np.random.Generator
) -> tuple[Estimate, list[xr.Dataset]]:
    """The log Bayes factor, and any further results that it took."""
    inside, everywhere, pieces = Region.of(result), Region.of(whole), []
    if all(
        part.log_value - total.log_value < np.log(MAX_SUBTRACTED)
        for part, total in zip(inside, everywhere, strict=True)
    ):
        joint, prior = (_log_odds(part, total) for part, total in zip(inside, everywhere, strict=True))
    else:
        assert own.constraint.restriction is not None
        for piece in own.constraint.restriction.complement():
            with suppress(EmptyError):
                pieces.append(fit.result(Constraint((), piece), rng))
        if not pieces:
            return Estimate(np.nan, np.nan), []
        sides = np.transpose([inside, *map(Region.of, pieces)], (1, 2, 0))
        is_inside = np.arange(len(pieces) + 1) == 0
        joint, prior = (Estimate(*evidence.log_odds(values, errors, is_inside, ~is_inside)) for values, errors in sides)
    return Estimate(joint.log_value - prior.log_value, float(np.hypot(joint.error, prior.error))), pieces


def _log_odds(part: Estimate, total: Estimate) -> Estimate:
    log_share = part.log_value - total.log_value
    return Estimate(log_share - np.log(-np.expm1(log_share)), np.hypot(part.error, total.error) / -np.expm1(log_share))


def _about_order(own: Hypothesis, part: Estimate, total: Estimate) -> Iterator[Message]:
    if own.order:
        (name, n_levels), log_share = own.order, part.log_value - total.log_value
        log_orders = special.gammaln(n_levels + 1)
        if abs(log_share + log_orders) > UNEQUAL_ORDERS + MAX_DISAGREEMENT * np.hypot(part.error, total.error):
            text = (
                f"the prior gives this order of {name!r} a probability of {np.exp(log_share):.3g}, where equally "
                f"likely orders would each have {np.exp(-log_orders):.3g}."
            )
            yield Message(Code.unequal_orders, text, "Give the levels one prior each, as with `0 + factor`.")
