"""Runs jobs and density batches on a `concurrent.futures.Executor`, or here if it fails."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

import cloudpickle

from pymc_bridge.core.density import Array, Evaluate
from pymc_bridge.errors import BridgeError
from pymc_bridge.pipeline.progress import progress_bar

T = TypeVar("T")

# Batches of a density, and whole jobs, that wait at the executor at one time.
MAX_QUEUED_BATCHES, MAX_QUEUED_JOBS = 16, 64
# A batch is worth sending if it is this large, or would take this long here.
MIN_REMOTE_ELEMENTS, MIN_REMOTE_SECONDS = 4096, 0.01


def check_executor(executor: Any) -> None:
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise BridgeError(
            f"`executor` must have a submit method, and is {executor!r}. "
            "Pass a concurrent.futures.ProcessPoolExecutor or a Dask client, or leave it out."
        )


def run_with_progress(
    jobs: Iterable[Callable[[], T]], n_jobs: int, executor: Executor | None, description: str
) -> Iterator[T | Exception]:
    with progress_bar(description) as report:
        report(0, n_jobs)
        for n_finished, outcome in enumerate(run_all(jobs, executor), 1):
            report(n_finished, n_jobs)
            yield outcome


def run_all(jobs: Iterable[Callable[[], T]], executor: Executor | None) -> Iterator[T | Exception]:
    """Each job's result, or the exception that it raised, in order. Jobs are read only as they are needed."""
    check_executor(executor)
    submitted = ((job, None if executor is None else _submit(executor, job)) for job in jobs)
    pending: deque[tuple[Callable[[], T], Future[T] | None]] = deque()
    try:
        while True:
            pending.extend(islice(submitted, (1 if executor is None else MAX_QUEUED_JOBS) - len(pending)))
            if not pending:
                return
            job, future = pending[0]
            try:
                yield _result(future, job)
            except Exception as error:
                yield error
            pending.popleft()
    finally:  # after Ctrl-C, nothing stays queued
        for _, future in pending:
            if future is not None:
                future.cancel()


def remote(evaluate: Evaluate, executor: Executor) -> Evaluate:
    payload, seconds_per_row = cloudpickle.dumps(evaluate), [0.0]

    def evaluate_here(x: Array, with_gradient: bool) -> tuple[Array, Array]:
        start, result = time.perf_counter(), evaluate(x, with_gradient)
        seconds_per_row[0] = (time.perf_counter() - start) / max(len(x), 1)
        return result

    def evaluate_remotely(x: Array, with_gradient: bool) -> tuple[Array, Array]:
        future = None
        if x.size >= MIN_REMOTE_ELEMENTS or len(x) * seconds_per_row[0] > MIN_REMOTE_SECONDS:
            with suppress(Exception):  # each kind of pool has its own way to say that it is closed
                future = executor.submit(_evaluate, payload, x, with_gradient)
        return _result(future, lambda: evaluate_here(x, with_gradient))

    return evaluate_remotely


def _submit(executor: Executor, job: Callable[[], T]) -> "Future[T] | None":
    """A model needs cloudpickle, which the standard executors do not use."""
    with suppress(Exception):  # the pool is closed, or the job cannot be pickled
        return executor.submit(_run, cloudpickle.dumps(job))
    return None


def _result(future: "Future[T] | None", here: Callable[[], T]) -> T:
    """A refusal is passed on. After any other failure, such as a killed worker, the job runs here."""
    if future is not None:
        try:
            return future.result()
        except BridgeError:
            raise
        except (Exception, asyncio.CancelledError):
            return here()
    return here()


def _run(payload: bytes) -> Any:
    return cloudpickle.loads(payload)()


@lru_cache(maxsize=4)
def _load(payload: bytes) -> Evaluate:
    return cloudpickle.loads(payload)


def _evaluate(payload: bytes, x: Array, with_gradient: bool) -> tuple[Array, Array]:
    values, gradients = _load(payload)(x, with_gradient)
    return values, gradients
