"""Whether marginal likelihoods are of the same data, so that their ratio is a Bayes factor."""

from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import Any

import xarray as xr

from pymc_bridge.errors import BridgeError
from pymc_bridge.messages import Code, Message
from pymc_bridge.results.group import record

OVERRIDE = "If the data are the same after all, pass check_data=False."


def check_comparable(results: Mapping[Hashable, xr.Dataset], check_data: bool = True) -> list[Message]:
    """Refuse results that do not compare, and warn of those that may not."""
    _check_improper({name: record(result, "improper") for name, result in results.items()})
    if not check_data:
        return []
    prints = {name: record(result, "data") for name, result in results.items()}
    hidden = [name for name, fingerprint in prints.items() if fingerprint["potentials"]]
    plain = [name for name in prints if name not in hidden]
    reasons = [f"{hidden} keep data in a Potential, where they cannot be read"] if hidden else []
    for a, b in combinations(plain, 2):
        if difference := _difference(prints[a], prints[b]):
            raise BridgeError(f"{a!r} and {b!r} were fitted to different observations: {difference} {OVERRIDE}")
    if reordered := [name for name in plain if not _same_order(prints[name], prints[plain[0]])]:
        reasons.append(f"those of {reordered} match those of {plain[0]!r} only after reordering")
    text = f"could not be sure that the models saw the same observations, since {' and '.join(reasons)}."
    return [Message(Code.data_unconfirmed, text, OVERRIDE)] if reasons else []


def _difference(a: Mapping[str, Any], b: Mapping[str, Any]) -> str | None:
    if a["size"] != b["size"]:
        return f"{a['size']} values against {b['size']}. Fit both to the same rows, also where some are missing."
    if a["values"] != b["values"]:
        return "the values differ. For a model of log y, declare that with transformed={'y': 'log'}."
    if a["kinds"] != b["kinds"]:
        return "they differ in censoring, or one has a probability where the other has a density. Use the same kind."
    if a["n_trials"] == b["n_trials"] and a["trials"] != b["trials"]:
        return "the numbers of trials differ. Use the same in both."
    return None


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
