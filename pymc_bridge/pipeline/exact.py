"""The marginal likelihood of a model without continuous parameters."""

from typing import NamedTuple

import numpy as np

from pymc_bridge.core.means import Means
from pymc_bridge.errors import BridgeError
from pymc_bridge.pipeline.target import Target


class Exact(NamedTuple):
    log_marginal: float
    means: Means | None  # of the statistics of the discrete states


def exact_value(target: Target) -> Exact:
    summation, means = target.summation, None
    value = float(target.log_factors_at_a_draw.sum())
    if not np.isfinite(value):
        raise BridgeError("The model gives the data a probability of zero. Check its parameters and the data.")
    if summation:
        (statistics,) = summation.states.statistics(target.problem.snapshot.evaluate([summation.totals])[0][None])
        means = Means(statistics, 0 * statistics)
    return Exact(value, means)
