"""What a worker says about the stage that it runs."""

from typing import Literal

from trainables.frozen import Frozen
from trainables.store import Manifest


class Report(Frozen):
    epoch: int = 0
    scores: tuple[float, ...] = ()
    seconds: float = 0
    """Spent in this attempt."""
    manifest: Manifest | None = None
    """Set once the output is stored."""
    gpu_memory: float = 0
    """The most that it has held, as a share of its GPU's."""
    failure: Literal["diverged", "error", "memory", "damaged", "lost", "fatal"] | None = None
    """A damaged parent and a lost worker are tried again. A fatal failure would hit every stage, so it ends the run."""
    error: str = ""
