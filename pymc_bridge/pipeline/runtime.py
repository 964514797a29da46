"""What an estimate runs on: its seed, threads, executor and progress bar."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from pymc_bridge.core.counter import EvaluationCounter, Paced
from pymc_bridge.core.density import Array, Density, Evaluate
from pymc_bridge.errors import BridgeError
from pymc_bridge.pipeline.executors import MAX_QUEUED_BATCHES, check_executor, remote
from pymc_bridge.pipeline.progress import progress_bar, showing_progress

Seed = int | np.random.Generator | np.random.SeedSequence | None

N_THREADS = min(os.cpu_count() or 1, 4)


@dataclass(frozen=True)
class Runtime:
    counter: EvaluationCounter
    executor: Executor | None

    def density(self, evaluate: Evaluate, has_gradient: bool, workers: int = N_THREADS) -> Density:
        if self.executor is not None:
            evaluate, workers = remote(evaluate, self.executor), MAX_QUEUED_BATCHES
        return Density(Paced(evaluate, self.counter), has_gradient, workers, self.counter)

    def counted(self, function: Callable[..., Array]) -> Callable[..., Array]:
        """For another function of points that costs an evaluation of the density at each."""
        paced = Paced(function, self.counter)

        def call(x: Array, *arguments: Any) -> Array:
            self.counter.charge(len(x))
            return paced(x, *arguments)

        return call

    def apart(self) -> "Runtime":
        """With a count of its own, for a density that holds no likelihood."""
        return Runtime(EvaluationCounter(self.counter.report), self.executor)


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
    with (
        showing_progress(progressbar),
        progress_bar("Evaluations") as report,
        _libraries().limit(limits=1),
        np.errstate(all="ignore"),
    ):
        yield Runtime(EvaluationCounter(report), executor)
