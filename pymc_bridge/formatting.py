"""Numbers with a few useful digits."""

import numpy as np

DIGITS, MAX_DIGITS = 3, 4


def decimals(error: float) -> int:
    """Two digits of an error that starts with 1 or 2, and one of any other."""
    return int(np.clip(-np.floor(np.log10(error / 3)), 0, MAX_DIGITS)) if 0 < error < np.inf else MAX_DIGITS


def with_error(value: float, error: float) -> str:
    """For a number on its own. An error that is too small to show is rounded up."""
    places = decimals(error)
    return f"{value:z.{places}f}" + (f" ± {max(error, 10.0**-places):.{places}f}" if error > 0 else "")


def fixed(value: float, digits: int = DIGITS) -> str:
    return "" if np.isnan(value) else f"{value:z.{digits}f}"


def small(value: float, digits: int = DIGITS) -> str:
    """An error, which is never shown as zero unless it is."""
    return f"< {10.0**-digits:.{digits}f}" if 0 < value < 10.0**-digits / 2 else fixed(value, digits)


def probability(value: float, digits: int = DIGITS) -> str:
    return f"> {1 - 10.0**-digits:.{digits}f}" if value > 1 - 10.0**-digits / 2 else small(value or 1e-300, digits)


def exponential(log_value: float, digits: int = DIGITS) -> str:
    """exp(log_value) at any size, to so many significant digits."""
    if not np.isfinite(log_value):
        return ""
    if -7 < log_value < 11.5:
        return np.format_float_positional(np.exp(log_value), digits, unique=False, fractional=False, trim="k").rstrip(
            "."
        )
    exponent, fraction = divmod(log_value / np.log(10), 1)
    mantissa, carry = f"{10**fraction:.{digits - 1}e}".split("e")
    return f"{mantissa}e{int(exponent) + int(carry)}"
