"""Checks the options that size an estimate."""

from numbers import Integral as Integer
from numbers import Real

from pymc_bridge.core.settings import MAX_BUDGET, Settings
from pymc_bridge.errors import BridgeError

METHODS = ("auto", "normal", "warp3")
MIN_EVALUATIONS = 1000


def settings_for(method: str = "auto", target_mcse: float = 0.01, max_evaluations: int | None = None) -> Settings:
    if method not in METHODS:
        raise BridgeError(f"method must be one of {METHODS}, not {method!r}. See compare_estimators for others.")
    if not (isinstance(target_mcse, Real) and target_mcse > 0):
        raise BridgeError(f"target_mcse must be a positive number, not {target_mcse!r}.")
    if max_evaluations is not None and not (
        isinstance(max_evaluations, Integer) and max_evaluations >= MIN_EVALUATIONS
    ):
        raise BridgeError(f"max_evaluations must be an integer of at least {MIN_EVALUATIONS}, not {max_evaluations!r}.")
    return Settings(method, float(target_mcse), int(max_evaluations or MAX_BUDGET))
