"""The stored form of a result: the group `log_marginal`. docs/format.md describes it."""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import xarray as xr

from pymc_bridge._compat import TRACE_TYPES, get_group
from pymc_bridge.errors import BridgeError
from pymc_bridge.messages import Code, Message
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.results.sketch import replaced

GROUP = "log_marginal"
FORMAT_VERSION = 2
DESCRIBED = (
    *("messages", "notes", "corrections", "improper", "declared", "versions"),
    *("formula", "terms", "factors", "priors", "likelihoods", "data"),
)
VERSIONS = {name: version(name) for name in ("pymc-bridge", "pymc", "pytensor", "arviz")}


def amended(result: xr.Dataset, variables: Mapping[Any, Any], records: Mapping[str, Any]) -> xr.Dataset:
    """`records` become JSON, which every file format can hold as an attribute."""
    return result.assign(variables).assign_attrs({name: json.dumps(value) for name, value in records.items()})


def message_records(messages: Sequence[Message]) -> dict[str, Any]:
    """The messages as sentences for people, and in parts for programs."""
    parts = [{"code": m.code.name, "text": m.text, "remedy": m.remedy} for m in messages]
    return {"messages": list(map(str, messages)), "message_records": parts}


def messages_of(result: xr.Dataset) -> list[Message]:
    return [Message(Code[m["code"]], m["text"], m["remedy"]) for m in record(result, "message_records")]


def record(result: xr.Dataset, name: str) -> Any:
    return json.loads(result.attrs[name])


def describe(result: xr.Dataset) -> dict[str, Any]:
    """The scalars, and the records that are for readers, as plain Python values."""
    scalars = {str(name): variable.item() for name, variable in result.data_vars.items() if variable.ndim == 0}
    records = {name: record(result, name) for name in DESCRIBED}
    return scalars | records | {name: result.attrs[name] for name in ("method", "proposal")}


def headline(result: xr.Dataset) -> str:
    """The titles of a result's messages, under which docs/messages.md explains them."""
    titles = "; ".join(message.code.value.lower() for message in messages_of(result))
    return titles if result["reliable"] else f"unreliable: {titles}"


def read(source: Any) -> xr.Dataset:
    """The result that a trace holds, or that was passed as a Dataset."""
    result = source
    if isinstance(source, TRACE_TYPES):
        is_group = isinstance(source, xr.DataTree) and "format_version" in source.attrs
        result = source.to_dataset() if is_group else get_group(source, GROUP)
        if result is None:
            raise BridgeError("The trace has no log_marginal group. Call pm.compute_log_marginal(idata, model) first.")
    if not isinstance(result, xr.Dataset) or "format_version" not in result.attrs:
        raise BridgeError(f"A {type(source).__name__} is no result. Pass what compute_log_marginal returned.")
    if result.attrs["format_version"] > FORMAT_VERSION:
        raise BridgeError(f"The result has format {result.attrs['format_version']}. Upgrade pymc-bridge to read it.")
    posterior = get_group(source, "posterior") if isinstance(source, TRACE_TYPES) else None
    if posterior is not None and replaced(record(result, "draws"), posterior):
        raise BridgeError(
            "The draws were replaced after the log marginal likelihood was stored. Call compute_log_marginal again."
        )
    return _from_format_1(result) if result.attrs["format_version"] == 1 else result


def _from_format_1(result: xr.Dataset) -> xr.Dataset:
    """Format 1 has each message only as a sentence, which starts with its title and includes its remedy."""
    messages = [
        Message(code, sentence.removeprefix(f"{code.value}: "), "")
        for sentence in record(result, "messages")
        for code in Code
        if sentence.startswith(code.value)
    ]
    records: dict[str, Any] = {"factors": {}, "priors": {}, "likelihoods": {}, "formula": None, "digest": None}
    return amended(result, {}, message_records(messages) | records).assign_attrs(format_version=2)


def declarations_of(trace: Any) -> Declarations:
    """Those with which a trace's stored result was computed, if it has one."""
    try:
        return Declarations(**record(read(trace), "declared"))
    except BridgeError:
        return Declarations()
