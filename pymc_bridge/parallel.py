"""Runs jobs and density batches on a `concurrent.futures.Executor`, or here if it fails."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from threading import current_thread, main_thread
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from .core.density import Array, Evaluate
from .errors import BridgeError

T = TypeVar("T")

# Batches that wait at the executor at one time.
IN_FLIGHT = 16
# A smaller batch, as in a climb, is done sooner than it is sent.
MIN_REMOTE_ELEMENTS = 4096
# Starting threads takes a tenth of this.
MIN_SHARED_SECONDS = 2e-3


def run_all(jobs: Sequence[Callable[[], T]], executor: Executor | None) -> Iterator[T | Exception]:
    """Each job's result, or the exception that it raised, in order."""
    futures = [None if executor is None else _submit(executor, job) for job in jobs]
    try:
        for job, future in zip(jobs, futures, strict=True):
            try:
                yield _result(future, job)
            except Exception as error:
                yield error
    finally:  # after Ctrl-C, nothing stays queued
        for future in filter(None, futures):
            future.cancel()


def threaded(evaluate: Evaluate, n_threads: int) -> Evaluate:
    """Shares out a slow batch that the main thread would do alone. No row's result depends on the split."""
    seconds_per_row = 0.0

    def evaluate_in_parts(x: Array, with_gradient: bool) -> tuple[Array, Array]:
        nonlocal seconds_per_row
        if len(x) < n_threads or len(x) * seconds_per_row < MIN_SHARED_SECONDS or current_thread() is not main_thread():
            start, result = time.thread_time(), evaluate(x, with_gradient)
            seconds_per_row = min(seconds_per_row or np.inf, (time.thread_time() - start) / max(len(x), 1))
            return result
        with ThreadPoolExecutor(n_threads) as pool:
            values, gradients = zip(
                *pool.map(evaluate, np.array_split(x, n_threads), repeat(with_gradient)), strict=True
            )
        return np.concatenate(values), np.concatenate(gradients)

    return evaluate_in_parts


def remote(evaluate: Evaluate, executor: Executor) -> Evaluate:
    payload = cloudpickle.dumps(evaluate)

    def evaluate_remotely(x: Array, with_gradient: bool) -> tuple[Array, Array]:
        future = None
        if x.size >= MIN_REMOTE_ELEMENTS:
            with suppress(RuntimeError):  # a pool that is broken or shut down
                future = executor.submit(_evaluate, payload, x, with_gradient)
        return _result(future, lambda: evaluate(x, with_gradient))

    return evaluate_remotely


def _submit(executor: Executor, job: Callable[[], T]) -> "Future[T] | None":
    """A model needs cloudpickle, which the standard executors do not use."""
    with suppress(RuntimeError, TypeError, cloudpickle.pickle.PicklingError):
        return executor.submit(_run, cloudpickle.dumps(job))
    return None


def _result(future: "Future[T] | None", here: Callable[[], T]) -> T:
    """A refusal stands. After any other failure, such as a killed worker, the job runs here."""
    if future is not None:
        try:
            return future.result()
        except BridgeError:
            raise
        except Exception:
            return here()
    return here()


def _run(payload: bytes) -> Any:
    return cloudpickle.loads(payload)()


@lru_cache(maxsize=4)
def _load(payload: bytes) -> Evaluate:
    return cloudpickle.loads(payload)


def _evaluate(payload: bytes, x: Array, with_gradient: bool) -> tuple[Array, Array]:
    values, gradients = _load(payload)(x, with_gradient)
    return values, gradients if with_gradient else np.empty((len(x), 0))
