"""An unnormalised log density on R^d, evaluated in batches."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pymc_bridge.core.counter import EvaluationCounter

Array = NDArray[Any]
T = TypeVar("T")
U = TypeVar("U")

# Maps (point, parameter) rows to their log densities and, if the flag is set, their gradients.
Evaluate = Callable[[Array, bool], tuple[Array, Array]]

BATCH_ELEMENTS = 2**17
BATCH_ROWS = 2048
# The least work that is given to a thread. Starting one takes a tenth of this.
MIN_THREAD_SECONDS = 1e-3
# Points at least this far outside the draws are nudged by these relative amounts. A larger change, in nats, is noise.
GUARD_DEPTH = 15.0  # nats below the lowest draw
GUARD_DISTANCE, NUDGES, MAX_NOISE = 3.0, np.array([0, 1e-12, -3e-12]), 0.3
# The distance is from these quantiles, since the last draw in a neck is near the noise, and in shares of their range.
GUARD_TAIL, GUARD_MARGIN = 0.01, 0.75


def batches(n_rows: int, row_size: int) -> list[slice]:
    """Cut rows into pieces that fit in cache. The cut is the same for any number of workers."""
    rows = int(np.clip(BATCH_ELEMENTS // max(row_size, 1), 16, BATCH_ROWS))
    return [slice(start, min(start + rows, n_rows)) for start in range(0, n_rows, rows)]


class Guard(NamedTuple):
    """Values above the floor, at points outside the box, are tested for rounding noise."""

    low: Array
    high: Array
    floor: float


@dataclass
class Density:
    """A log density, optionally set to zero outside the set where `inside` holds."""

    evaluate: Evaluate
    has_gradient: bool
    workers: int = 1
    counter: EvaluationCounter = field(default_factory=EvaluationCounter)
    inside: Callable[[Array], Array] | None = None
    log_factors: Callable[[Array], Array] | None = None  # (point, factor) parts that sum to the log density
    statistics: Callable[[Array], Array] | None = None  # (point, statistic) values whose posterior means are wanted
    guard: Guard | None = None
    _seconds_per_row: float = field(default=0.0, init=False)

    def __call__(self, x: Array, with_gradient: bool = False) -> tuple[Array, Array]:
        values, gradients = self._evaluate(x, with_gradient)
        undefined = ~(values < np.inf) | self.is_noise(x, values)
        self.counter.add_undefined(int(undefined.sum()))
        zero = undefined if self.inside is None else undefined | ~self.inside(x)
        return np.where(zero, -np.inf, values), gradients

    def value(self, x: Array) -> Array:
        return self(x)[0]

    def factor_sums(self, x: Array, adder: sparse.csr_array) -> Array:
        """(point, group) sums of the log factors, by a (factor, group) matrix."""
        assert self.log_factors is not None
        self.counter.charge(len(x))
        sums = self.log_factors(x) @ adder
        undefined = ~(sums < np.inf)
        self.counter.add_undefined(int(undefined.any(1).sum()))
        return np.where(undefined, -np.inf, sums)

    def gradient(self, x: Array) -> Array:
        """The gradient, which ignores `inside` and is zero where it is not finite."""
        gradients = self._evaluate(x, True)[1]
        finite = np.isfinite(gradients)
        return gradients if finite.all() else np.where(finite, gradients, 0.0)

    def differentiable(self, steps: Array) -> "Density":
        """This density, with forward differences for a gradient if it has none."""

        def evaluate(x: Array, with_gradient: bool) -> tuple[Array, Array]:
            values = self.evaluate(x, False)[0]
            moves = np.diag(steps) if with_gradient else np.empty((0, len(steps)))
            self.counter.charge(len(x) * len(moves))
            slopes = [(self.evaluate(x + move, False)[0] - values) / move.sum() for move in moves]
            return values, np.reshape(slopes, (len(moves), len(x))).T

        return self if self.has_gradient else replace(self, evaluate=evaluate, has_gradient=True)

    def reparameterised(self, evaluate: Evaluate, to_original: Callable[[Array], Array]) -> "Density":
        """The density that `evaluate` gives in other coordinates."""
        inside, statistics = (f and (lambda u, f=f: f(to_original(u))) for f in (self.inside, self.statistics))
        return replace(self, evaluate=evaluate, inside=inside, statistics=statistics, log_factors=None, guard=None)

    def guarded(self, x: Array, log_density: Array) -> "Density":
        """Far from some draws, large terms can cancel to rounding noise. Where they do, the density counts as NaN."""
        pieces = (x[:, columns] for columns in batches(x.shape[1], len(x)))
        low, high = np.hstack([np.quantile(piece, [GUARD_TAIL, 1 - GUARD_TAIL], axis=0) for piece in pieces])
        margin = np.maximum(GUARD_MARGIN * (high - low), GUARD_DISTANCE)
        return replace(self, guard=Guard(low - margin, high + margin, log_density.min() - GUARD_DEPTH))

    def is_noise(self, x: Array, values: Array | float = np.inf) -> Array:
        noisy, guard = np.zeros(len(x), bool), self.guard
        if guard and (far := (values > guard.floor) & ((x < guard.low) | (x > guard.high)).any(1)).any():
            nudged = (x[far] * (1 + NUDGES[:, None, None])).reshape(-1, x.shape[1])
            self.counter.charge(len(nudged))
            repeats = self.evaluate(nudged, False)[0].reshape(len(NUDGES), -1)
            noisy[far] = np.ptp(repeats, axis=0) > MAX_NOISE
        return noisy

    def within(self, inside: Callable[[Array], Array]) -> "Density":
        outer = self.inside
        return replace(self, inside=inside if outer is None else lambda x: outer(x) & inside(x), log_factors=None)

    def map(self, job: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """Run jobs that evaluate this density on its threads. A job's own calls stay on its thread."""
        quiet_job = np.errstate(all="ignore")(job)  # far tails overflow, and count as zero
        items = list(items)
        if self.workers == 1 or len(items) == 1 or _in_worker():
            return [quiet_job(item) for item in items]
        with ThreadPoolExecutor(self.workers, thread_name_prefix=__name__) as pool:
            futures = [pool.submit(quiet_job, item) for item in items]
            try:
                return [future.result() for future in futures]
            except BaseException:
                self.counter.is_stopped = True
                pool.shutdown(cancel_futures=True)
                self.counter.is_stopped = False
                raise

    def _evaluate(self, x: Array, with_gradient: bool) -> tuple[Array, Array]:
        """Split a slow batch among the threads. No row's result depends on the split."""
        self.counter.charge(len(x))
        n_parts = min(self.workers, len(x), int(len(x) * self._seconds_per_row / MIN_THREAD_SECONDS))
        if n_parts > 1 and not _in_worker():
            parts = self.map(lambda part: self.evaluate(part, with_gradient), np.array_split(x, n_parts))
            values, gradients = zip(*parts, strict=True)
            return np.concatenate(values), np.concatenate(gradients)
        start, result = time.thread_time(), self.evaluate(x, with_gradient)
        self._seconds_per_row = min(self._seconds_per_row or np.inf, (time.thread_time() - start) / max(len(x), 1))
        return result


def _in_worker() -> bool:
    return threading.current_thread().name.startswith(__name__)
