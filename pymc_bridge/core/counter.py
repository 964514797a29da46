"""Counts the evaluations of one job, holds them to a limit, and lets the job be watched and stopped."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A batch is evaluated in pieces that take about this long, so that Ctrl-C and the progress bar get their turn.
PIECE_SECONDS = 0.2


class OutOfEvaluationsError(Exception):
    """The job needs more evaluations than it may spend."""


class StoppedError(BaseException):
    """Ends a thread whose job has failed or been interrupted elsewhere."""


@dataclass
class EvaluationCounter:
    report: Callable[[int, int], None] = lambda finished, planned: None
    limit: float = np.inf
    done: int = 0  # or begun
    finished: int = 0
    planned: int = 0
    undefined: int = 0
    is_stopped: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple[type["EvaluationCounter"], tuple[()]]:
        """A job that is sent to another process starts a new count there."""
        return EvaluationCounter, ()

    @property
    def remaining(self) -> int:
        return int(min(self.limit - self.done, 2**62))

    @contextmanager
    def allowing(self, n_more: float) -> Iterator[None]:
        outer, self.limit = self.limit, min(self.limit, self.done + n_more)
        try:
            yield
        finally:
            self.limit = outer

    def plan(self, n_more: int) -> None:
        self.planned = self.done + n_more

    def charge(self, n: int) -> None:
        """Comes before the evaluations, so that the limit is never passed."""
        with self._lock:
            if n > self.remaining:
                raise OutOfEvaluationsError
            self.done += n

    def add_undefined(self, n: int) -> None:
        with self._lock:
            self.undefined += n


@dataclass
class Paced:
    """A function of rows, called a piece at a time. No row's result depends on the pieces."""

    function: Callable[..., Any]
    counter: EvaluationCounter
    _rows_per_piece: int = 1

    def __call__(self, x: NDArray[Any], *arguments: Any) -> Any:
        parts: list[Any] = []
        at, counter = 0, self.counter
        while at < len(x) or not parts:
            if counter.is_stopped:
                raise StoppedError
            rows, start = x[at : at + self._rows_per_piece], time.perf_counter()
            parts.append(self.function(rows, *arguments))
            self._rows_per_piece = int(PIECE_SECONDS * len(rows) / (time.perf_counter() - start + 1e-6)) + 1
            at, counter.finished = at + len(rows), counter.finished + len(rows)
            counter.report(counter.finished, max(counter.done, counter.planned))
        if len(parts) == 1:
            return parts[0]
        return (
            tuple(map(np.concatenate, zip(*parts, strict=True))) if type(parts[0]) is tuple else np.concatenate(parts)
        )
