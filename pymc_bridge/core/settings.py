"""What a run aims at and may spend. Budgets count evaluations, never seconds, so that a seed fixes the result."""

from dataclasses import dataclass, replace

import numpy as np

from .bridge import MAX_ITER, TOLERANCE

MAX_BUDGET = 2**19
# The least that a run spends: the second where the density is cheap, and the first where it is dear.
LEAST_BUDGETS = (2**13, 2**15)
LEAST_WORK = 2**25


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    target_mcse: float = 0.01
    max_evaluations: int = MAX_BUDGET
    min_evaluations: int = LEAST_BUDGETS[1]
    n_proposal: int | None = None
    max_iter: int = MAX_ITER
    tol: float = TOLERANCE
    split: bool = True
    doubt_draws: bool = False

    def for_terms(self, n_terms: int) -> "Settings":
        """For a density that sums this many terms."""
        return replace(self, min_evaluations=int(np.clip(LEAST_WORK // n_terms, *LEAST_BUDGETS)))

    def budget(self, unit_variance: float) -> float:
        """Aim at half the target error while that is cheap, and beyond only at just under it."""
        at_target = np.nan_to_num(unit_variance, nan=np.inf) / self.target_mcse**2
        return max(self.min_evaluations, min(4 * at_target, 2 * self.min_evaluations), 1.7 * at_target)
