"""Neither PyTensor's compiler nor its configuration is safe across threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()


@contextmanager
def compiler_lock() -> Iterator[None]:
    """Held by every function of this package that builds or evaluates a graph. It also serves as a decorator."""
    with _LOCK:
        yield
