"""The contract between a file format and the rest: parts that decode to rows on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

_SPELLINGS = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid", "validate", "dev"),
    "test": ("test", "testing", "t10k"),
    "unlabelled": ("unlabelled", "unlabeled"),
}
_SPLITS = {spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings}


def split_named(text: str) -> str | None:
    """The split that a folder, a cell or a key stands for, if any."""
    return _SPLITS.get(text.strip().casefold())


@dataclass(frozen=True)
class Form:
    """What the training data looks like, and so what all other signals are made to look like."""

    shape: tuple[int, ...]
    low: float
    top: float
    """The range of values to expect, which tells 0–1 from 0–255 and from 16-bit data."""


@dataclass(frozen=True)
class Rows:
    """Decoded rows, in the order of their source."""

    signals: np.ndarray
    """(rows, *shape), channels last, uint8 or float32."""
    labels: np.ndarray
    """(rows, columns) text. Only regression has more than one column."""
    places: np.ndarray
    """(rows,) text that tells the user where each row came from."""
    notes: Sequence[str] = ()


Part = Callable[[Form | None], Rows]
"""Decodes one split. The training part is given None, and sets the form of the others."""


@dataclass(frozen=True)
class Origin:
    """Data that has been found, but not decoded."""

    name: str
    parts: dict[str, Part]
    """By split. Only "train" is required."""
    files: Sequence[str] = ()
    """Every file that a part other than the test part reads. Without any, nothing is cached."""
    test_files: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    flips: bool = False
    labelled: bool = True
    share: float = 0.15
    """The default size of the validation and of the test split, where both are carved."""
