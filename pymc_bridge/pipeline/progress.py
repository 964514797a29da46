"""One progress display for a public call, with a bar for each job that runs inside it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

# Seconds before the display appears. Most calls are over by then.
DELAY = 1.0

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (finished, planned). The bar shows inside `showing_progress`."""
    display = _display.get() or Progress(disable=True)
    task = display.add_task(description, total=None)
    try:
        yield lambda finished, planned: display.update(task, completed=finished, total=planned + 1)
    finally:
        display.remove_task(task)


@contextmanager
def showing_progress(enabled: bool) -> Iterator[None]:
    if not enabled or _display.get() is not None:
        yield
        return
    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.completed:,}"), TimeElapsedColumn()
    display = Progress(*columns, transient=True, redirect_stdout=False, redirect_stderr=False)
    token, timer = _display.set(display), threading.Timer(DELAY, display.start)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        _display.reset(token)
        if display.live.is_started:
            display.stop()
