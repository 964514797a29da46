"""What the reader of a reliable estimate must still know."""

from collections.abc import Iterator, Sequence

import numpy as np
from pytensor.graph import Variable

from pymc_bridge.core import diagnostics
from pymc_bridge.core.integrate import Integral
from pymc_bridge.core.settings import Settings
from pymc_bridge.messages import Code, Message
from pymc_bridge.model.layout import quoted


def about_draws(integral: Integral, r_hat: float) -> Iterator[Message]:
    """The first thing that is wrong with the user's chains. `r_hat` is theirs."""
    census, remedy = integral.census, "The estimate allows for that; your posterior summaries do not."
    if census.unvisited_share > diagnostics.NOTABLE_UNVISITED:
        yield Message(
            Code.unvisited_modes,
            f"{census.unvisited_share:.0%} of the mass lies in modes that no chain visited "
            f"({census.n_modes} modes in all).",
            "The estimate includes it; your posterior summaries miss it.",
        )
    elif census.misallocated_share > diagnostics.NOTABLE_MISALLOCATED:
        yield Message(Code.several_modes, f"the chains cover {census.n_modes} modes in the wrong proportions.", remedy)
    elif r_hat > diagnostics.MAX_R_HAT:
        yield Message(Code.poor_draws, f"your chains disagree with each other (R-hat {r_hat:.2f}).", remedy)
    elif integral.foreign_draws:
        text = "your draws miss part of this model's posterior, or come from an approximation or another model."
        yield Message(Code.poor_draws, text, remedy)


def about_nan(integral: Integral, remedy: str) -> Iterator[Message]:
    if integral.run.nan_share > diagnostics.NOTABLE_NAN_SHARE:
        text = f"the log density was NaN at {integral.run.n_nan} points, which count as zero."
        yield Message(Code.nan_densities, text, remedy)


def about_target(mcse: float, settings: Settings) -> Iterator[Message]:
    if mcse > settings.target_mcse:
        factor = int(np.ceil((mcse / settings.target_mcse) ** 2))
        remedy = f"About {factor} times as many posterior draws would meet it."
        if settings.method == "auto":
            remedy = f"Ask for half that target, with max_evaluations={2 * factor * settings.max_evaluations}."
        yield Message(
            Code.target_missed, f"the error is {mcse:.2g}, above target_mcse={settings.target_mcse:g}.", remedy
        )


def about_overflow(distorted: Sequence[Variable]) -> Iterator[Message]:
    if distorted:
        text = f"small integers overflow in PyMC's density of {quoted(distorted)}, so your draws are of another model."
        remedy = "The estimate is of the model as written. Write those numbers as floats, and sample again."
        yield Message(Code.integer_overflow, text, remedy)
