"""Numbers with no more digits than their errors support."""

import numpy as np

EXACT_DECIMALS = 6


def decimals(error: float) -> int:
    """Two digits of an error that starts with 1 or 2, and one of any other."""
    return int(np.clip(-np.floor(np.log10(error / 3)), 0, 9)) if 0 < error < np.inf else EXACT_DECIMALS


def with_error(value: float, error: float) -> str:
    places = decimals(error)
    return f"{value:z.{places}f}" + (f" ± {error:.{places}f}" if round(error, places) > 0 else "")


def exponential(log_value: float, log_error: float) -> str:
    """exp(log_value) at any size, to at most four digits."""
    digits = int(np.clip(decimals(log_error), 1, 4))
    if abs(log_value) < 9:
        return np.format_float_positional(np.exp(log_value), digits, unique=False, fractional=False, trim="-")
    exponent, fraction = divmod(log_value / np.log(10), 1)
    mantissa, carry = f"{10**fraction:.{digits - 1}e}".split("e")
    return f"{mantissa}e{int(exponent) + int(carry)}"


def probability(value: float, error: float) -> str:
    if not 1e-4 <= value <= 1 - 1e-4:
        return "< 0.0001" if value < 0.5 else "> 0.9999"
    return with_error(value, error) if error >= 5e-5 else f"{value:.4f}"
