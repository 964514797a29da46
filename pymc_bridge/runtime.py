"""The setting in which an estimate runs: its seed, threads and progress bar."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from rich.progress import Progress
from threadpoolctl import ThreadpoolController

from .core.density import Tally
from .errors import BridgeError

Seed = int | np.random.Generator | np.random.SeedSequence | None

N_THREADS = min(os.cpu_count() or 1, 4)
# Seconds before a progress bar appears. Most runs are over by then.
PATIENCE = 1.0


def generator(random_seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(np.random.default_rng(random_seed).integers(2**63))
    except (TypeError, ValueError) as error:
        raise BridgeError(f"random_seed must be a non-negative integer or a Generator, not {random_seed!r}.") from error


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def working(progressbar: bool = False) -> Iterator[Tally]:
    """Threads of our own share the batches, so BLAS gets one. Far tails overflow, and count as zero."""
    progress, start = Progress(transient=True, redirect_stdout=False, redirect_stderr=False), time.monotonic()
    task = progress.add_task("Bridge sampling")

    def report(done: int, planned: int) -> None:
        if progressbar and time.monotonic() - start > PATIENCE:
            progress.update(task, completed=done, total=planned + 1)
            progress.start()

    try:
        with _libraries().limit(limits=1), np.errstate(all="ignore"):
            yield Tally(report)
    finally:
        if progress.live.is_started:
            progress.stop()
