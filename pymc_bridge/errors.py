"""The one exception and the one warning that the package raises."""

import warnings


class BridgeError(ValueError):
    """A refusal: the quantity is undefined, or the inputs do not describe it."""


class BridgeWarning(UserWarning):
    """Something that the reader of a result must know, such as why it is unreliable."""


def warn(message: str) -> None:
    """Warn at the line that called the public function which calls this one."""
    warnings.warn(message, BridgeWarning, stacklevel=3)
