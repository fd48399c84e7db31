"""A data set as stages see it: a small description that stands for its arrays."""

from collections.abc import Sequence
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
    domains: tuple["Dataset", ...] = ()
    """The data sets that this one merges, if it does."""

    @property
    def fingerprints(self) -> list[str]:
        return [data.fingerprint for data in (self, *self.domains)]


@dataclass(frozen=True)
class Split:
    """Rows in an order that depends on content alone. Every prefix of a training split is stratified."""

    signals: "np.ndarray"
    """(rows, *shape), as uint8 wherever that loses nothing, else float32."""
    targets: "np.ndarray"
    """(rows,) int64 labels, -1 where unlabelled; or (rows, outputs) float32 for regression."""
    domains: "np.ndarray | None" = None
    """(rows,) each row's domain, in merged data."""


def interleaving(counts: Sequence[int]) -> tuple["np.ndarray", "np.ndarray"]:
    """An order of the domains' rows, put end to end, whose every prefix has them in proportion; and whose they are."""
    import numpy as np

    order = np.argsort(np.concatenate([np.arange(count) / max(1, count) for count in counts]), kind="stable")
    return order, np.arange(len(counts)).repeat(counts)[order]
