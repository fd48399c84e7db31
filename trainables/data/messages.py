"""Wording that the readers share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from trainables.errors import InputError


def some(items: Sequence[object] | np.ndarray, limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dimensions(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape))


@contextmanager
def reading(where: object, remedy: str) -> Iterator[None]:
    """Blame the file for whatever a decoding library raises: on damaged input, each raises types of its own."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
        raise InputError(f"{where} cannot be read: {cause}. {remedy}") from error
