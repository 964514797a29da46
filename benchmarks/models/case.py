"""What the harness needs to know of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pymc as pm

from benchmarks.exact.quadrature import log_integral


@dataclass(frozen=True)
class Case:
    model: pm.Model
    exact: Callable[[], float]  # deferred, because a case is rebuilt for every run and quadrature takes seconds
    exact_error: float = 0.0

    @classmethod
    def by_quadrature(cls, model: pm.Model, collapsed: Callable[..., float], start: Sequence[float]) -> "Case":
        """`collapsed` is the log joint density with all but a few unconstrained parameters integrated out."""
        return cls(model, partial(log_integral, collapsed, start))

    @property
    def n_parameters(self) -> int:
        return sum(value.size for value in self.model.initial_point().values())


Builder = Callable[[], Case]
