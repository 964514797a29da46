"""The one exception and the one warning that the package raises."""

import warnings
from collections.abc import Sequence


class BridgeError(ValueError):
    """A refusal: the quantity is undefined, or the inputs do not describe it."""


class BridgeWarning(UserWarning):
    """Something that the reader of a result must know, such as why it is unreliable."""


def warn(messages: Sequence[object]) -> None:
    """Give any messages as one warning, at the line that called the public function which calls this one."""
    if messages:
        warnings.warn("\n".join(map(str, messages)), BridgeWarning, stacklevel=3)
