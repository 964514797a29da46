"""What a run aims at and may spend. Budgets count evaluations, never seconds, so that a seed fixes the result."""

from dataclasses import dataclass

import numpy as np

from pymc_bridge.core.bridge.equation import MAX_ITER, TOLERANCE

MAX_BUDGET = 2**21
# The ranges of the smallest budget and of an affordable one, and the work that sets each within its range.
MIN_BUDGETS, MIN_WORK = (2**13, 2**15), 2**29
AFFORDABLE_BUDGETS, AFFORDABLE_WORK = (2**16, 2**19), 3 * 2**31
# A slow density is one of this much work, or one that runs Python. More parameters than this need a full run anyway.
SLOW_WORK, MAX_FRUGAL_SIZE = 2**21, 48
# A run aims at this share of the target error, if that is affordable.
AIM = 0.29
# Otherwise it aims this far under the target, since a pilot's variance is often too low.
SAFE_AIM = 0.7


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    target_mcse: float = 0.01
    max_evaluations: int = MAX_BUDGET
    work: int = 1  # numbers computed in one evaluation, each of which takes about a nanosecond
    n_proposal: int | None = None
    max_iter: int = MAX_ITER
    tol: float = TOLERANCE
    split: bool = True
    frugal_budgets: int = 0  # that a frugal run may spend before a full one is tried

    @property
    def min_evaluations(self) -> int:
        return min(int(np.clip(MIN_WORK // self.work, *MIN_BUDGETS)), self.max_evaluations // 4)

    def budget(self, unit_variance: float) -> float:
        at_target = unit_variance / self.target_mcse**2
        ample = min(at_target / AIM**2, np.clip(AFFORDABLE_WORK / self.work, *AFFORDABLE_BUDGETS))
        return max(self.min_evaluations, ample, at_target / SAFE_AIM**2)
