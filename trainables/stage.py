"""The stage contract: a frozen value whose key covers everything that can affect its output."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from trainables.code import code_digest
from trainables.data.dataset import Dataset
from trainables.exhibit import Exhibit
from trainables.frozen import Frozen, digest

if TYPE_CHECKING:
    from trainables.batches import Signals
    from trainables.job import Job

Precision = Literal["float32", "bfloat16"]
Tensors = dict[str, Tensor]


class Setup(Frozen):
    """What every stage is given besides its own settings."""

    data: Dataset
    rows: int
    """How many signals it sees: the training split in order, then the unlabelled split."""
    labelled: int
    """How many of those, from the first, keep their labels."""
    seed: int
    precision: Precision
    shift: float = 0.0
    """The largest random shift, as a share of each side."""
    error: Literal["squared", "absolute"] = "squared"
    """The loss for regression."""
    epoch_steps: int = 0
    """An epoch of ``fit`` goes through its rows as often as fits into this many steps, and at least once."""
    cuda_graphs: bool = False
    """Whether ``fit`` may record a step on a GPU and replay it, without running its Python again."""
    pool: Any = Field(None, exclude=True)
    """A stage that outputs ``signals``, one for each of its own rows. They are the last rows, and have no labels."""
    salt: str = ""
    """Changes keys and nothing else, to stop candidates from sharing."""

    def but(self, **changes: object) -> "Setup":
        return self.model_copy(update=changes)

    def passes(self, rows: int, batch: int) -> int:
        """How often an epoch goes through this many rows."""
        return max(1, self.epoch_steps // max(1, rows // batch))


@dataclass(frozen=True)
class Output:
    """What a finished stage leaves.

    A candidate's last stage reports ``score`` and ``student_size``, and ``teacher_score`` and ``teacher_size`` if it
    has a teacher. Any other metric is logged under its own name.
    """

    tensors: Tensors
    metrics: dict[str, float] = field(default_factory=dict)


Training = Generator[None, None, Output]


@dataclass(frozen=True)
class Stage:
    """One unit of training. Subclasses are frozen dataclasses of settings, numbers, text and parent stages."""

    kind: ClassVar[str]
    """Names the stage, and with the seed gives its random numbers."""
    prunable: ClassVar[bool] = False
    """Whether, as a candidate's last stage, it may be stopped for trailing others with the same parents."""

    setup: Setup

    def train(self, job: "Job") -> Training:
        """Train, yielding after each epoch. It may read only this stage's fields, and what ``job`` has for them."""
        raise NotImplementedError

    def networks(self, job: "Job") -> dict[str, nn.Module]:
        """The trained ``student``, and its ``teacher`` if any. A candidate's last stage defines this."""
        raise NotImplementedError

    def score(self, job: "Job", network: nn.Module, signals: "Signals") -> float:
        """The metric for one of ``networks``."""
        return job.judge(job.predict(network, signals), signals)

    def exhibits(self, job: "Job", domains: Sequence[str]) -> list[Exhibit]:
        """What the report shows of this stage if it leads to the winner. ``domains`` names the data's domains."""
        return []

    @property
    def undecided(self) -> bool:
        """Whether it holds a threshold, and only stands in for the stage that ``decide`` gives."""
        return False

    def decide(self, results: Callable[["Stage"], Mapping[str, float]]) -> tuple["Stage", float]:
        """From the parents' metrics: a stage that holds the decision and no threshold, and the pivot.

        All thresholds below the pivot decide alike, and so do all others.
        """
        raise NotImplementedError

    @property
    def epochs(self) -> int:
        """How often ``train`` yields, at most."""
        return int(self.schedule.epochs) if hasattr(self, "schedule") else 1

    @property
    def work(self) -> float:
        """How many times as long as its first epoch it is likely to take, for estimates."""
        return self.epochs

    @property
    def modules(self) -> tuple[str, ...]:
        """The modules whose code trains it. What they import is followed."""
        return (type(self).__module__,)

    @cached_property
    def parents(self) -> tuple["Stage", ...]:
        return tuple(value for value in self._values.values() if isinstance(value, Stage))

    def with_parents(self, change: Callable[["Stage"], "Stage"]) -> "Stage":
        new: dict[str, Any] = {name: change(value) for name, value in self._values.items() if isinstance(value, Stage)}
        if all(new[name] is self._values[name] for name in new):
            return self
        return replace(self, setup=self.setup.but(pool=new.pop("setup.pool", None)), **new)

    @cached_property
    def code(self) -> str:
        return code_digest(self.modules)

    @cached_property
    def key(self) -> str:
        values = {name: _plain(value) for name, value in self._values.items()}
        return f"{self.kind}-{digest([type(self).__qualname__, values, self.code, torch.__version__])[:20]}"

    @cached_property
    def lineage(self) -> dict[str, "Stage"]:
        """This stage and all that it needs, by key, parents first."""
        return {key: stage for parent in self.parents for key, stage in parent.lineage.items()} | {self.key: self}

    @cached_property
    def open_decisions(self) -> tuple["Stage", ...]:
        """The undecided stages of its lineage."""
        return tuple(stage for stage in self.lineage.values() if stage.undecided)

    @cached_property
    def _values(self) -> dict[str, object]:
        return {"setup.pool": self.setup.pool} | {part.name: getattr(self, part.name) for part in fields(self)}


def _plain(value: object) -> object:
    if isinstance(value, Stage):
        return value.key
    if isinstance(value, Frozen):
        return value.model_dump(mode="json")
    return int(value) if isinstance(value, float) and value.is_integer() else value
