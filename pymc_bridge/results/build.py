"""Assembles the stored group from an integral and its corrections."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

import numpy as np
import xarray as xr

from pymc_bridge._compat import Trace, get_group
from pymc_bridge.core import diagnostics
from pymc_bridge.core.bridge.estimate import BridgeEstimate
from pymc_bridge.core.density import Array
from pymc_bridge.core.integrate import Integral
from pymc_bridge.core.settings import Settings
from pymc_bridge.messages import Code, Message
from pymc_bridge.model.discrete.supports import is_discrete
from pymc_bridge.model.layout import quoted
from pymc_bridge.pipeline.corrections import Correction, corrected
from pymc_bridge.pipeline.exact import Exact
from pymc_bridge.pipeline.messages import about_draws, about_nan, about_overflow, about_target
from pymc_bridge.pipeline.problem import Problem
from pymc_bridge.pipeline.target import Target
from pymc_bridge.results.group import FORMAT_VERSION, VERSIONS, amended, message_records
from pymc_bridge.results.identity import model_records, probes
from pymc_bridge.results.sketch import sketch

MAX_PATH, MAX_CHAINS, N_BINS = 40, 32, 30
DEFAULT_PRIORS = Message(
    Code.default_priors,
    "Bambi scaled some priors from the data, and a Bayes factor depends on them.",
    "Set your own, or check them with prior_sensitivity.",
)


def build_result(
    target: Target, integral: Integral | Exact, found: Sequence[Correction], settings: Settings, trace: Trace
) -> xr.Dataset:
    problem, correction = target.problem, float(sum(c.value for c in found))
    verdicts, messages = [c.verdict for c in found], [message for c in found for message in c.messages]
    if isinstance(integral, Integral):
        total, mcse = corrected(integral.log_marginal, integral.mcse, found)
        attrs = {"method": settings.method, "proposal": integral.run.proposal_name}
        details = _diagnostics(integral, correction, problem.sample.chains).assign(r_hat=problem.r_hat)
        verdicts, messages = (
            [integral.verdict, *verdicts],
            [*_messages(integral, problem.r_hat, mcse, settings, found), *messages],
        )
    else:
        total, mcse = corrected(integral.log_marginal, 0.0, found)
        attrs = {"method": "exact", "proposal": "none"}
        details = xr.Dataset({"converged": True, "n_iter": 0, "n_modes": 1, "unvisited_share": 0.0})
    verdicts += [diagnostics.judge_likelihood(o.outcomes.log_mass, o.name) for o in problem.observed]
    verdict = diagnostics.worst(verdicts)
    messages += about_overflow(problem.distorted)
    messages += [DEFAULT_PRIORS] * problem.bambi.has_default_priors
    identifying = {
        "probes": probes(target),
        "digest": problem.digest,
        "priors": problem.priors,
        "likelihoods": problem.likelihoods,
        "formula": problem.bambi.formula,
        **model_records(problem),
    }
    n_chains, n_draws, n_parameters = problem.sample.x.shape
    n_draws = n_draws if problem.whole_posterior is None else problem.whole_posterior.sizes["draw"]
    scalars = {
        "log_marginal_likelihood": total,
        "mcse": mcse,
        "reliable": verdict.reliable,
        "correction": correction,
        "log_jacobian": problem.log_jacobian,
        "n_evaluations": target.runtime.counter.done,
        "n_parameters": n_parameters,
        "n_chains": n_chains,
        "n_draws": n_draws,
    }
    records = {
        **message_records([verdict.reason] if verdict.reason else messages),
        "notes": [*_assumptions(problem), *([] if verdict.reliable else map(str, messages))],
        "corrections": [{"reason": c.reason, "value": c.value, "mcse": c.mcse} for c in found],
        **identifying,
        "draws": sketch(get_group(trace, "posterior"), [rv.name for rv in target.layout.shapes]),
        "versions": VERSIONS | ({"bambi": version("bambi")} if problem.bambi.formula else {}),
    }
    return amended(xr.Dataset(scalars, attrs={"format_version": FORMAT_VERSION, **attrs}), details.data_vars, records)


def _assumptions(problem: Problem) -> Iterator[str]:
    audit = problem.audit
    unchecked = [problem.snapshot.model[o.name] for o in problem.observed if np.isnan(o.outcomes.log_mass)]
    if written := [*unchecked, *audit.likelihood_potentials]:
        yield f"The constants of {quoted(written)} could not be checked, and are taken as written."
    if discrete := list(filter(is_discrete, problem.joint.layout.shapes)):
        yield f"The discrete {quoted(discrete)} {'was' if len(discrete) == 1 else 'were'} summed out."
    if problem.posterior is not problem.whole_posterior:
        yield f"The trace was thinned to {len(problem.sample.rows):,} draws, to save memory."
    if audit.periodic:
        yield f"{quoted(audit.periodic)} was integrated over one period."


def _messages(
    integral: Integral, r_hat: float, mcse: float, settings: Settings, found: Sequence[Correction]
) -> Iterator[Message]:
    yield from about_draws(integral, r_hat)
    if not any(message.code is Code.tilted_hyperprior for c in found for message in c.messages):  # that says more
        yield from about_nan(integral, "If the model should be defined there, bound its parameters with their priors.")
    yield from about_target(mcse, settings)


def _diagnostics(integral: Integral, correction: float, chains: Array) -> xr.Dataset:
    estimate, path = integral.estimate, integral.path + correction
    optimal, balanced = estimate.optimal, estimate.balanced
    by_chain = dict(list(balanced.by_chain.items())[:MAX_CHAINS])
    labelled = not integral.n_own_draws and max(balanced.by_chain) < len(chains) and chains.dtype.kind in "iu"
    steps = np.r_[np.arange(len(path) - 1)[: MAX_PATH - 1], len(path) - 1]
    centres, shares = _histograms(estimate)
    return xr.Dataset(
        {
            **integral.statistics,
            "unvisited_share": integral.census.unvisited_share,
            "disagreement": estimate.disagreement,
            "proposal_only": integral.run.are_own_draws,
            "mcse_posterior": np.sqrt(optimal.posterior_variance),
            "mcse_proposal": np.sqrt(optimal.proposal_variance),
            "chain_mcse": balanced.mcse * np.sqrt(len(balanced.by_chain)),
            "iteration_path": ("iteration", path[steps]),
            "chain_estimate": ("source_chain", np.array(list(by_chain.values())) + (path[-1] - estimate.log_marginal)),
            "posterior_share": ("log_ratio", shares[0]),
            "proposal_share": ("log_ratio", shares[1]),
        },
        coords={
            "iteration": steps + 1,
            "source_chain": [chains[i] if labelled else i for i in by_chain],
            "log_ratio": centres,
        },
    )


def _histograms(estimate: BridgeEstimate) -> tuple[Array, list[Array]]:
    sides = [side - estimate.log_marginal for side in (estimate.ratios.posterior, estimate.ratios.proposal)]
    finite = [side[np.isfinite(side)] for side in sides]
    ends = np.array([np.quantile(side, [0.02, 0.98]) for side in finite if side.size])
    edges = np.linspace(ends.min() - 1e-9, ends.max() + 1e-9, N_BINS + 1)
    shares = [np.histogram(kept, edges)[0] / side.size for kept, side in zip(finite, sides, strict=True)]
    return (edges[1:] + edges[:-1]) / 2, [share.astype("f4") for share in shares]
