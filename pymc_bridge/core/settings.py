"""What a run aims at and may spend. Budgets count evaluations, never seconds, so that a seed fixes the result."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_bridge.core.bridge.equation import MAX_ITER, TOLERANCE

MAX_BUDGET = 2**19
# The range of the smallest budget. A density of n factors gets MIN_WORK / n evaluations within it.
MIN_BUDGETS = (2**13, 2**15)
MIN_WORK = 2**25


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    target_mcse: float = 0.01
    max_evaluations: int = MAX_BUDGET
    min_evaluations: int = MIN_BUDGETS[1]
    n_proposal: int | None = None
    max_iter: int = MAX_ITER
    tol: float = TOLERANCE
    split: bool = True
    distrust_draws: bool = False

    def for_cost(self, n_factors: int) -> "Settings":
        """The settings for a density that is a product of this many factors."""
        return replace(self, min_evaluations=int(np.clip(MIN_WORK // n_factors, *MIN_BUDGETS)))

    def budget(self, unit_variance: float) -> float:
        """Evaluations for half the target error if they are few, and otherwise for just under the target."""
        at_target = np.nan_to_num(unit_variance, nan=np.inf) / self.target_mcse**2
        return max(self.min_evaluations, min(4 * at_target, 2 * self.min_evaluations), 1.7 * at_target)
