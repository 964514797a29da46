"""The sentences of a report: the models, their priors, and how the numbers were found."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pymc_bridge.formatting import with_error
from pymc_bridge.messages import Code
from pymc_bridge.text import references
from pymc_bridge.text.references import Reference

Details = Mapping[str, Any]
# Text, and the works that are cited after it.
Sentence = Sequence[str | Reference]

MAX_NAMED = 8
PROPOSALS: dict[str, Sentence] = {
    "auto": ["a proposal distribution that was fitted to the posterior"],
    "normal": ["a normal proposal"],
    "warp3": ["a Warp-III proposal", references.WARP],
}


def _distinct(values: Iterable[Any]) -> str:
    return " or ".join(map(str, dict.fromkeys(values)))


def by_model(results: Mapping[str, Details], texts: Callable[[Details], Iterable[str]]) -> dict[str, str]:
    """Each distinct text, and the models that have it."""
    having: dict[str, list[str]] = {}
    for name, found in results.items():
        for text in texts(found):
            having.setdefault(text, []).append(name)
    return {
        text: "all"
        if len(names) == len(results)
        else "; ".join(names)
        if len(names) <= MAX_NAMED
        else f"{len(names)} models"
        for text, names in having.items()
    }


def about_models(results: Mapping[str, Details], is_one_fit: bool) -> Iterator[Sentence]:
    if sizes := _distinct(f"{found['data']['size']:,}" for found in results.values() if found["data"]["size"]):
        yield [f"The data were {sizes} observation{'s' * (sizes != '1')}."]
    for text, names in list(by_model(results, _model).items())[:MAX_NAMED]:
        subject = "full model" if is_one_fit else "likelihood of all models" if names == "all" else f"model {names}"
        yield [f"The {subject} was {text}."]
    if any("dropped" in found for found in results.values()):
        yield [
            "Each submodel fixes some of its terms at zero, and keeps the other priors and all group-specific terms."
        ]


def _model(found: Details) -> list[str]:
    if found["formula"]:
        families = _distinct(text.partition("(")[0] for text in found["likelihoods"].values())
        return [f"{found['formula']}, with a {families} likelihood"]
    return list(filter(None, [", ".join(f"{name} ~ {text}" for name, text in found["likelihoods"].items())]))


def about_estimates(results: Mapping[str, Details], is_one_fit: bool) -> Iterator[Sentence]:
    details = list(results.values())
    if sampled := [found for found in details if found["method"] != "exact"]:
        sizes = _distinct(f"{found['n_chains']} chains of {found['n_draws']:,}" for found in sampled)
        proposals = [
            part
            for method in dict.fromkeys(found["method"] for found in sampled)
            for part in (" or ", *PROPOSALS[method])
        ]
        yield [
            "Marginal likelihoods were estimated by bridge sampling",
            references.BRIDGE,
            ", with ",
            *proposals[1:],
            ".",
        ]
        own = {name: found["n_own_draws"] for name, found in results.items() if found.get("n_own_draws")}
        if is_one_fit:
            yield [f"The full model was sampled once, in {sizes} draws. Those started new chains in each submodel."]
        else:
            yield [f"The posteriors were sampled in {sizes} draws."]
        if own and not is_one_fit:
            counts = ", ".join(f"{n:,} draws for {name}" for name, n in list(own.items())[:MAX_NAMED])
            yield [f"For some models those only started further Markov chains, on which the estimate rests: {counts}."]
        yield ["Errors are Monte Carlo standard errors (MCSE) that allow for autocorrelation", references.ERRORS, "."]
    if len(sampled) < len(details):
        yield ["The marginal likelihood of a model without continuous parameters is exact."]
    if not all(found["reliable"] for found in details):
        yield ["The diagnostics do not support the errors of the estimates that are marked unreliable."]
    used = {
        name: _distinct(f["versions"][name] for f in details if name in f["versions"])
        for name in ("pymc-bridge", "pymc", "bambi")
    }
    has_bambi = used["bambi"] or any(found["terms"] is not None for found in details)
    bambi: Sentence = [f" and Bambi {used['bambi']}".rstrip(), references.BAMBI] if has_bambi else []
    yield [f"We used pymc-bridge {used['pymc-bridge']} with PyMC {used['pymc']}", references.PYMC, *bambi, "."]


def remarks_on(found: Details) -> Iterator[str]:
    """The corrections and assumptions. The notes of an unreliable result also hold its warnings, which are advice."""
    for correction in found["corrections"]:
        value = with_error(correction["value"], correction["mcse"])
        yield f"The log marginal likelihood includes a correction of {value} for the {correction['reason']}."
    if found["improper"]:
        yield f"The shared prior of {', '.join(found['improper'])} is improper, so only Bayes factors have a meaning."
    yield from (note for note in found["notes"] if not note.startswith(tuple(code.value for code in Code)))
