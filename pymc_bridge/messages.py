"""What a warning says. docs/messages.md has an entry for each code."""

from dataclasses import dataclass
from enum import Enum


class Code(Enum):
    """The name is stored with a result, and the value is the title that users read."""

    no_overlap = "No overlap"
    unconverged_chains = "Unconverged chains"
    foreign_draws = "Foreign draws"

    poor_overlap = "Poor overlap"
    chains_disagree = "Chains disagree"
    missed_mass = "Missed mass"
    out_of_evaluations = "Out of evaluations"
    too_many_modes = "Too many modes"
    biased_estimate = "Biased estimate"
    not_converged = "Not converged"
    hard_prior = "Hard prior"
    unnormalised_likelihood = "Unnormalised likelihood"
    missing_bound = "Missing bound"
    repeats_disagree = "Repeats disagree"

    target_missed = "Target missed"
    unvisited_modes = "Unvisited modes"
    several_modes = "Several modes"
    poor_draws = "Poor draws"
    unvisited_range = "Unvisited range"
    integer_overflow = "Integer overflow"
    tilted_hyperprior = "Tilted hyperprior"
    default_priors = "Default priors"
    nan_densities = "NaN densities"

    data_unconfirmed = "Data unconfirmed"
    constants_unconfirmed = "Constants unconfirmed"
    priors_differ = "Priors differ"
    unequal_orders = "Unequal orders"
    details_lost = "Details lost"
    model_failed = "Model failed"
    unreliable_models = "Unreliable models"
    rankings_differ = "Rankings differ"
    estimators_disagree = "Estimators disagree"


@dataclass(frozen=True)
class Message:
    code: Code
    text: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.code.value}: {self.text} {self.remedy}".rstrip()
