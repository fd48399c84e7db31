"""What a method adds to the report. These are plain values; the report decides how they look."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from trainables.frozen import Frozen

if TYPE_CHECKING:
    from torch import Tensor


class Figures(Frozen):
    """Named series over named steps, drawn as lines and listed as a table."""

    title: str
    note: str
    steps: tuple[str, ...]
    series: dict[str, tuple[float | None, ...]]


@dataclass(frozen=True)
class Gallery:
    title: str
    note: str
    rows: dict[str, "Tensor"]
    """Each a few images in [0, 1], channels last."""


Exhibit = Figures | Gallery
