"""A small sketch of a posterior's draws, which shows whether a stored result is of them.

It keeps the smallest hashes of the draws (bottom-k MinHash), so that a thinned, sliced or
reordered posterior matches it and another posterior does not.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from pymc_bridge.core.density import Array

MAX_VARIABLES, N_HASHES = 4, 24

Sketch = Mapping[str, Sequence[int]]


def sketch(posterior: xr.Dataset | None, names: Sequence[str]) -> Sketch:
    present = [] if posterior is None else [name for name in names if name in posterior]
    chosen = present[:: -(-len(present) // MAX_VARIABLES) or 1]
    return {name: _hashes(posterior[name])[:N_HASHES].tolist() for name in chosen}  # type: ignore[index]


def replaced(stored: Sketch, posterior: xr.Dataset) -> bool:
    """Whether some variable now has foreign draws and none of its own. Added chains keep their own."""
    present = [name for name in stored if name in posterior]
    for name in present:
        hashes = _hashes(posterior[name])
        if hashes.size and hashes[0] < stored[name][-1] and not np.isin(stored[name], hashes).any():
            return True
    return bool(stored) and not present


def merged(sketches: Sequence[Sketch]) -> Sketch:
    """It shares draws with each of them."""
    return {name: sorted({value for own in sketches for value in own[name]}) for name in sketches[0]}


def share_draws(a: Sketch, b: Sketch) -> bool:
    """A few hashes may match by chance, since draws are rounded to single precision."""
    return any(len(set(a[name]) & set(b.get(name, ()))) > N_HASHES // 4 for name in a)


def _hashes(draws: xr.DataArray) -> Array:
    """One for each distinct draw, in increasing order. A maximum is the same in any order of elements."""
    own = tuple(axis for axis, dim in enumerate(draws.dims) if dim not in ("chain", "draw", "sample"))
    bits = (
        np.atleast_1d(draws.to_numpy().max(own) if draws.size else np.zeros(0))
        .astype(np.float32)
        .view(np.uint32)
        .astype(np.uint64)
    )
    mixed = bits * np.uint64(0x9E3779B97F4A7C15)
    return np.unique((mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32))
