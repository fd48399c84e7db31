"""A data set as stages see it: a small description that stands for its arrays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from trainables.frozen import Frozen

if TYPE_CHECKING:
    import numpy as np


class Dataset(Frozen):
    """What a stage may know about its data. It says nothing of the test split, nor of where the files were."""

    fingerprint: str
    """Hash of the decoded training, validation and unlabelled splits, with their labels."""
    shape: tuple[int, ...]
    """One signal, channels last: length×channels, height×width×channels or depth×height×width×channels."""
    classes: tuple[str, ...]
    """Class names by label. Empty for regression."""
    outputs: int
    """The number of classes, or of regression targets."""
    train: int
    validation: int
    unlabelled: int
    offset: float
    scale: float
    """Networks see (stored value - offset) × scale, which is within [0, 1] on the training split."""
    flips: bool
    """Whether a left-right mirror keeps a signal's label."""


@dataclass(frozen=True)
class Split:
    """Rows in an order that depends on content alone. Every prefix of a training split is stratified."""

    signals: "np.ndarray"
    """(rows, *shape), as uint8 wherever that loses nothing, else float32."""
    targets: "np.ndarray"
    """(rows,) int64 labels, -1 where unlabelled; or (rows, outputs) float32 for regression."""
