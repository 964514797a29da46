"""Finds the densities that PyMC distorted for the sampler, by arithmetic on small integers."""

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.precision import SMALL_INTEGERS
from pymc_bridge.model.ranges import ranges
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.trace import Sample

N_DRAWS, NO_DIFFERENCE = 8, 1e-3


@compiler_lock()
def distorted_factors(snapshot: Snapshot, sample: Sample) -> list[Variable]:
    """Those that overflow changes by more than a constant."""
    known = ranges(list(snapshot.log_factors.values()), snapshot, {})
    overflows = {
        variable
        for variable, (low, high, _) in known.items()
        if getattr(variable.type, "dtype", None) in SMALL_INTEGERS and np.isfinite([low, high]).all()
        if low < np.iinfo(variable.dtype).min or high > np.iinfo(variable.dtype).max
    }
    suspects = [factor for factor, graph in snapshot.log_factors.items() if overflows & set(ancestors([graph]))]
    if not suspects or not sample.layout.size:
        return []
    inputs = [snapshot.model.rvs_to_values[rv] for rv in sample.layout.shapes]
    graphs = [snapshot.log_factors[factor].sum() for factor in suspects]
    ours, theirs = (snapshot.interpreted(inputs, graphs, widen) for widen in (True, False))
    points = [sample.layout.split(x).values() for x in sample.rows[sample.spread(N_DRAWS)]]
    gaps = np.array([np.subtract(ours(*point), theirs(*point)) for point in points])
    return [factor for factor, spread in zip(suspects, np.ptp(gaps, axis=0), strict=True) if not spread < NO_DIFFERENCE]
