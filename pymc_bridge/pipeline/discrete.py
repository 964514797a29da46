"""What the sum over discrete variables says of them, and of the mass that it leaves out."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from pymc_bridge.core.diagnostics import MAX_NEGLECTED_SHARE
from pymc_bridge.core.means import Means
from pymc_bridge.errors import BridgeError
from pymc_bridge.pipeline.corrections import Correction
from pymc_bridge.pipeline.target import Target

# A sum that leaves out more than this share is taken further, by this factor.
MAX_OMITTED, REACH_FACTOR = 1e-4, 4.0
# Less is not worth a mention, and rarer values of a variable are not stored.
NEGLIGIBLE, MAX_STORED = 1e-8, 256


def _omitted_share(target: Target, means: Means | None) -> float:
    """Twice the mass of a geometric tail, which also covers one that falls as the inverse square."""
    last, before = target.states.split(means.values).ends if target.states and means else (0, 0)
    return 0.0 if last < 1e-300 else 2 * last * last / (before - last) if last < before else np.inf


def reaching_further(target: Target, means: Means | None) -> Target | None:
    """The target with a longer sum, if it needs one. At the limit on states, a small remainder counts as error."""
    if (share := _omitted_share(target, means)) < MAX_OMITTED:
        return None
    try:
        further = target.with_reach(REACH_FACTOR * target.reach)
        return further if further.states else None
    except BridgeError:
        if share > MAX_NEGLECTED_SHARE:
            raise
        return None


def about_omitted(target: Target, means: Means | None) -> Iterator[Correction]:
    if (share := _omitted_share(target, means)) > NEGLIGIBLE:
        yield Correction("discrete values beyond the sum", 0.0, share, of_prior=False)


def state_probabilities(target: Target, means: Means | None) -> xr.Dataset:
    if not ((states := target.states) and means):
        return xr.Dataset()
    values, errors = (states.split(part).scalars for part in means)
    kept = np.sort(np.argsort(-values, kind="stable")[:MAX_STORED])
    if not kept.size:
        return xr.Dataset()
    names, numbers = zip(*((states.scalars[i][0].name, states.scalars[i][1]) for i in kept), strict=True)
    variables = {"state_probability": ("state", values[kept]), "state_mcse": ("state", errors[kept])}
    return xr.Dataset(
        variables, {"state_variable": ("state", np.array(names, object)), "state_value": ("state", list(numbers))}
    )
