"""Serve draws and a log density to R's bridgesampling, so that both sides work from the same numbers."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

SCRIPT = Path(__file__).with_suffix(".R")
POINT_TAG = 1


def bridge_sampler(
    draws: np.ndarray, log_density: Callable[[np.ndarray], np.ndarray], method: str, seed: int, rscript: str
) -> tuple[float, int]:
    """The estimate, nan if R gives up, and the number of evaluations. `draws` is (chain, draw, parameter)."""
    with subprocess.Popen([rscript, SCRIPT, method], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as r:
        _send(r.stdin, [seed, *draws.shape])
        _send(r.stdin, draws)
        n_evaluations = 0
        while _receive(r.stdout, 1)[0] == POINT_TAG:
            _send(r.stdin, log_density(_receive(r.stdout, draws.shape[-1])[None]))
            n_evaluations += 1
        return float(_receive(r.stdout, 1)[0]), n_evaluations


def _send(pipe: IO[bytes], values: ArrayLike) -> None:
    pipe.write(np.asarray(values, dtype=float).tobytes())
    pipe.flush()


def _receive(pipe: IO[bytes], count: int) -> np.ndarray:
    values = np.empty(count)
    if pipe.readinto(values) < values.nbytes:
        raise ChildProcessError("R stopped early. Is the bridgesampling package installed?")
    return values
