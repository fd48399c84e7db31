"""Timing stages by running their first epochs on a few batches, in this process, storing nothing."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from mclsearch.search.space import family
from trainables.data.dataset import Dataset, Split
from trainables.errors import RunError
from trainables.job import Job
from trainables.loop import part
from trainables.stage import Stage, Tensors
from trainables.store import Store

_EPOCHS = 4
_MOST_OF_A_KIND = 8
"""Further stages of a kind are taken to cost what these did on average."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    size: float
    """Of the output, in bytes."""


class Rehearsal:
    def __init__(
        self, sets: Sequence[tuple[Dataset, Mapping[str, Split]]], store: Store, rows: int, device: str
    ) -> None:
        self.splits = {data.fingerprint: splits for data, splits in sets}
        self.store, self.device, self._rows = store, device, rows
        self._small: dict[str, Stage] = {}
        self.outputs: dict[str, Tensors] = {}
        self._timed: dict[tuple[object, ...], Cost] = {}
        self._kinds: defaultdict[str, list[Cost]] = defaultdict(list)

    def cost(self, stage: Stage) -> Cost:
        small = self._shrunk(stage)
        # Siblings differ in a loss weight or the like, which costs nothing.
        alike = (*family(small), stage.epochs) if stage.prunable else (small.key, stage.setup.rows)
        if alike not in self._timed:
            if len(known := self._kinds[stage.kind]) >= _MOST_OF_A_KIND:
                return Cost(statistics.fmean(c.seconds for c in known), statistics.fmean(c.size for c in known))
            self._timed[alike] = self._rehearse(stage)
            known.append(self._timed[alike])
        return self._timed[alike]

    def _rehearse(self, stage: Stage) -> Cost:
        for parent in stage.parents:
            if self._shrunk(parent).key not in self.outputs:
                self._rehearse(parent)
        small = self._shrunk(stage)
        job = _BriefJob(small, self, small.setup.rows / stage.setup.rows)
        running, marks = small.train(job), [time.perf_counter()]
        try:
            while len(marks) <= _EPOCHS:
                next(running)
                marks.append(time.perf_counter())
            kept = job.kept()
        except StopIteration as end:
            kept = end.value.tensors
            marks.append(time.perf_counter())
        except Exception as error:  # A user's network may raise anything.
            raise RunError(f"A timed step of {stage.kind} failed: {error}") from error
        self.outputs[small.key] = part("network", kept) or kept
        epochs = np.diff(marks[: stage.epochs + 1])
        # The first epoch also builds the networks and warms the kernels.
        epoch = float(np.median(epochs[1:] if len(epochs) > 1 else epochs))
        size = sum(tensor.nbytes for tensor in self.outputs[small.key].values())
        # What is not a network's weights is a table with an entry for each row and epoch.
        table = stage.epochs / len(epochs) / job.share if job.state and not part("network", kept) else 1
        return Cost(max(0.0, epochs[0] - epoch) + epoch * stage.work / job.share, size * table)

    def _shrunk(self, stage: Stage) -> Stage:
        if stage.key not in self._small:
            small = stage.with_parents(self._shrunk)
            setup, rows = small.setup, min(small.setup.rows, self._rows)
            labelled = min(rows, max(2, round(setup.labelled * rows / setup.rows))) if setup.labelled else 0
            self._small[stage.key] = replace(small, setup=setup.but(rows=rows, labelled=labelled, seed=0, salt=""))
        return self._small[stage.key]


class _BriefJob(Job):
    def __init__(self, stage: Stage, rehearsal: Rehearsal, share: float) -> None:
        super().__init__(stage, rehearsal.store, {}, rehearsal.device)
        self._rehearsal, self.share = rehearsal, share
        self._state: Callable[[], Tensors] = dict

    def kept(self) -> Tensors:
        return self.state | self._state()

    def pause(self, state: Callable[[], Tensors]) -> Generator[None, None, None]:
        self._state = state
        yield

    def tensors(self, stage: Stage) -> Tensors:
        return self._rehearsal.outputs[stage.key]

    def metrics(self, stage: Stage) -> dict[str, float]:
        return defaultdict(float)

    def passes(self, rows: int, batch: int) -> int:
        return super().passes(round(rows / self.share), batch)

    def hidden_labels(self) -> torch.Tensor:
        return self.train.targets[:0]

    def _split(self, name: str) -> Split:
        data = self.setup.data
        split = self._rehearsal.splits[data.fingerprint][name]
        count = self.setup.rows if name == "train" else max(2, round(data.validation * self.share))
        # Labelled signals stand in for unlabelled ones, which take as long.
        rows = np.arange(count) % len(split.signals)
        return Split(split.signals[rows], split.targets[rows])
