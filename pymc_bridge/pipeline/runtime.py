"""What an estimate runs on: its seed, threads, executor and progress bar."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
from rich.progress import Progress
from threadpoolctl import ThreadpoolController

from pymc_bridge.core.density import Density, Evaluate, EvaluationCounter
from pymc_bridge.errors import BridgeError
from pymc_bridge.pipeline.executors import MAX_QUEUED_BATCHES, check_executor, remote

Seed = int | np.random.Generator | np.random.SeedSequence | None

N_THREADS = min(os.cpu_count() or 1, 4)
# Seconds before a progress bar appears. Most runs are over by then.
PROGRESS_DELAY = 1.0


@dataclass(frozen=True)
class Runtime:
    counter: EvaluationCounter
    executor: Executor | None

    def density(self, evaluate: Evaluate, has_gradient: bool) -> Density:
        if self.executor is None:
            return Density(evaluate, has_gradient, N_THREADS, self.counter)
        return Density(remote(evaluate, self.executor), has_gradient, MAX_QUEUED_BATCHES, self.counter)


def generator(random_seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(np.random.default_rng(random_seed).integers(2**63))
    except (TypeError, ValueError) as error:
        raise BridgeError(f"random_seed must be a non-negative integer or a Generator, not {random_seed!r}.") from error


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def running(progressbar: bool = False, executor: Executor | None = None) -> Iterator[Runtime]:
    """Limits BLAS to one thread, since the density has its own, and silences overflow in far tails."""
    check_executor(executor)
    progress, start = Progress(transient=True, redirect_stdout=False, redirect_stderr=False), time.monotonic()
    task = progress.add_task("Bridge sampling")

    def report(done: int, planned: int) -> None:
        if progressbar and time.monotonic() - start > PROGRESS_DELAY:
            progress.update(task, completed=done, total=planned + 1)
            progress.start()

    try:
        with _libraries().limit(limits=1), np.errstate(all="ignore"):
            yield Runtime(EvaluationCounter(report), executor)
    finally:
        if progress.live.is_started:
            progress.stop()
