"""Reads arguments that users may give in more than one form."""

from collections.abc import Iterable


def listed(names: str | Iterable[str]) -> list[str]:
    """One name, or several."""
    return [names] if isinstance(names, str) else list(names)
