"""The stored form of a result: the group `log_marginal`. docs/format.md describes it."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from ._compat import TRACE_TYPES, get_group
from .core.density import Array
from .core.integrate import Integral
from .errors import BridgeError
from .identity import replaced

GROUP = "log_marginal"
FORMAT_VERSION = 1
MAX_PATH, MAX_CHAINS, N_BINS = 40, 32, 30
VERSIONS = {name: version(name) for name in ("pymc-bridge", "pymc", "pytensor", "arviz")}


def build(
    scalars: Mapping[str, Any], diagnostics: xr.Dataset, method: str, proposal: str, **records: Any
) -> xr.Dataset:
    attrs = {"format_version": FORMAT_VERSION, "method": method, "proposal": proposal}
    return amended(xr.Dataset(scalars, attrs=attrs), diagnostics.data_vars, **records, versions=VERSIONS)


def amended(result: xr.Dataset, variables: Mapping[Any, Any], **records: Any) -> xr.Dataset:
    """`records` become JSON, which every file format can hold as an attribute."""
    return result.assign(variables).assign_attrs({name: json.dumps(value) for name, value in records.items()})


def record(result: xr.Dataset, name: str) -> Any:
    return json.loads(result.attrs[name])


def describe(result: xr.Dataset) -> dict[str, Any]:
    """The scalars, and the records that are for readers, as plain Python values."""
    scalars = {str(name): variable.item() for name, variable in result.data_vars.items() if variable.ndim == 0}
    records = {
        name: record(result, name) for name in ("messages", "notes", "corrections", "improper", "terms", "versions")
    }
    return scalars | records | {name: result.attrs[name] for name in ("method", "proposal")}


def headline(description: Mapping[str, Any]) -> str:
    """The titles of a result's messages, under which docs/messages.md explains them."""
    titles = "; ".join(message.split(":")[0].lower() for message in description["messages"])
    return titles if description["reliable"] else f"unreliable: {titles}"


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
    return result


def diagnostics_of(integral: Integral | None, offset: float, chains: Array) -> xr.Dataset:
    """Those of the heaviest region. `offset` takes its log mass to the log marginal likelihood."""
    if integral is None:
        return xr.Dataset({"converged": True, "n_iter": 0, "n_modes": 1, "unvisited_share": 0.0})
    region = integral.main
    weighed, ratios = region.run.weighed, region.run.ratios
    best = weighed.best
    own_chains = region.n_user_draws == len(region.draws) and max(best.by_chain) < len(chains)
    by_chain = dict(list(weighed.even.by_chain.items())[:MAX_CHAINS])
    labels = [chains[i] if own_chains and np.issubdtype(chains.dtype, np.integer) else i for i in by_chain]
    steps = np.r_[np.arange(len(best.path) - 1)[: MAX_PATH - 1], len(best.path) - 1]
    centres, shares = _histograms(ratios.posterior - best.log_marginal, ratios.proposal - best.log_marginal)
    return xr.Dataset(
        {
            **integral.diagnostics,
            "unvisited_share": integral.unvisited_share,
            "disagreement": weighed.disagreement,
            "proposal_only": weighed.proposal_only,
            "mcse_posterior": np.sqrt(best.posterior_variance),
            "mcse_proposal": np.sqrt(best.proposal_variance),
            "chain_mcse": weighed.even.mcse * np.sqrt(len(best.by_chain)),
            "iteration_path": ("iteration", best.path[steps] + offset),
            "chain_estimate": ("source_chain", np.array(list(by_chain.values())) + offset),
            "posterior_share": ("log_ratio", shares[0]),
            "proposal_share": ("log_ratio", shares[1]),
        },
        coords={"iteration": steps + 1, "source_chain": labels, "log_ratio": centres},
    )


def _histograms(*sides: Array) -> tuple[Array, list[Array]]:
    finite = [side[np.isfinite(side)] for side in sides]
    ends = np.array([np.quantile(side, [0.02, 0.98]) for side in finite if side.size])
    edges = np.linspace(ends.min() - 1e-9, ends.max() + 1e-9, N_BINS + 1)
    shares = [np.histogram(kept, edges)[0] / side.size for kept, side in zip(finite, sides, strict=True)]
    return (edges[1:] + edges[:-1]) / 2, [share.astype("f4") for share in shares]
