"""Whether marginal likelihoods are of the same data, so that their ratio is a Bayes factor."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import Any

import xarray as xr

from pymc_bridge.errors import BridgeError
from pymc_bridge.messages import Code, Message
from pymc_bridge.results.fingerprint import DEFAULTS
from pymc_bridge.results.group import record

OVERRIDE = "If the data are the same after all, pass check_data=False."


def check_comparable(results: Mapping[Hashable, xr.Dataset], check_data: bool = True) -> list[Message]:
    """Refuse results that do not compare, and warn of those that may not."""
    _check_improper({name: record(result, "improper") for name, result in results.items()})
    if not check_data:
        return []
    prints = {name: DEFAULTS | record(result, "data") for name, result in results.items()}
    hidden = [name for name, fingerprint in prints.items() if fingerprint["potentials"]]
    plain = [name for name in prints if name not in hidden]
    reasons = [f"{hidden} keep data in a Potential, where they cannot be read"] if hidden else []
    distinct = {repr(prints[name]): name for name in reversed(plain)}
    for a, b in combinations(reversed(distinct.values()), 2):
        if difference := _difference(prints[a], prints[b]):
            raise BridgeError(f"{a!r} and {b!r} were fitted to different observations: {difference} {OVERRIDE}")
    if reordered := [name for name in plain if not _same_order(prints[name], prints[plain[0]])]:
        reasons.append(f"those of {reordered} match those of {plain[0]!r} only after reordering")
    text = f"could not be sure that the models saw the same observations, since {' and '.join(reasons)}."
    return [Message(Code.data_unconfirmed, text, OVERRIDE)] * bool(reasons) + _check_constants(prints)


def _check_constants(prints: Mapping[Hashable, Mapping[str, Any]]) -> list[Message]:
    wrong = [name for name, own in prints.items() if own["unnormalised"]]
    unchecked = [name for name, own in prints.items() if own["unchecked"] or own["potentials"]]
    if wrong and (whole := [name for name in prints if name not in wrong and name not in unchecked]):
        raise BridgeError(
            f"The likelihood of {prints[wrong[0]]['unnormalised']} in {wrong[0]!r} does not add up to 1, "
            f"and that of {whole[0]!r} does. Write it with every constant, and with -inf outside its support."
        )
    text = f"the likelihoods of {unchecked} could not be summed over their outcomes, and are taken as written."
    remedy = "A constant that one lacks shifts its Bayes factors. If none does, pass check_data=False."
    return [Message(Code.constants_unconfirmed, text, remedy)] if unchecked else []


def _difference(a: Mapping[str, Any], b: Mapping[str, Any]) -> str | None:
    if a["size"] != b["size"]:
        return f"{a['size']} values against {b['size']}. Fit both to the same rows, also where some are missing."
    if a["values"] != b["values"] or _moments_differ(a["moments"], b["moments"]):
        return "the values differ. For a model of log y, declare that with transformed={'y': 'log'}."
    if a["weights"] != b["weights"]:
        return "their weights differ. Use the same in both."
    if not {a["kinds"], a["other_kinds"]} & {b["kinds"], b["other_kinds"]} - {None} and not _unread(a, b):
        return "they differ in censoring, or one has a probability where the other has a density. Use the same kind."
    if a["n_trials"] == b["n_trials"] and a["trials"] != b["trials"]:
        return "the numbers of trials differ. Use the same in both."
    return None


def _moments_differ(a: Sequence[float] | None, b: Sequence[float] | None) -> bool:
    return a is not None and b is not None and max(abs(a[0] - b[0]), abs(a[1] - b[1])) > max(a[2], b[2])


def _unread(*prints: Mapping[str, Any]) -> bool:
    """The kind of an unnormalised likelihood has no meaning, and its own refusal says more."""
    return any(own["unnormalised"] for own in prints)


def _same_order(a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
    return bool(a["joined"] == b["joined"] or a["by_variable"] == b["by_variable"])


def _check_improper(priors: Mapping[Hashable, Mapping[str, str]]) -> None:
    (first, shared), *others = priors.items()
    for name, own in others:
        if own != shared:
            raise BridgeError(
                f"The improper priors of {first!r} ({shared or 'none'}) and {name!r} ({own or 'none'}) differ, so "
                "their Bayes factor is undefined. Share them in name, shape, family and transform, or use proper ones."
            )


def about_shared_priors(results: Mapping[Hashable, xr.Dataset]) -> list[Message]:
    """Where the models have the same variables, their priors are what is being compared."""
    priors = [record(result, "priors") for result in results.values()]
    written: dict[str, dict[str, None]] = {}
    for own in priors:
        for name, prior in own.items():
            written.setdefault(name, {})[prior] = None
    unlike = [f"{name!r} ({' or '.join(list(own)[:3])})" for name, own in written.items() if len(own) > 1]
    if not unlike or len({frozenset(own) for own in priors if own}) == 1:
        return []
    text = f"the models share {', '.join(unlike)}, but not the prior, and the Bayes factors reflect that too."
    return [Message(Code.priors_differ, text, "Set the same priors in all, or use compare_terms.")]
