"""One stage on one device: its data, its parents' outputs, its random numbers and its checkpoint."""

import statistics
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from trainables.batches import Augmented, Signals
from trainables.data.dataset import Split, interleaving
from trainables.decisions import decided
from trainables.frozen import digest
from trainables.stage import Stage, Tensors
from trainables.store import Checkpoint, Curve, Manifest, Store
from trainables.tasks import Task, task_for

CHECKPOINT_SECONDS = 30.0


class Job:
    """``manifests`` holds the outputs of the stage's ancestors, and its own once it is trained."""

    def __init__(self, stage: Stage, store: Store, manifests: Mapping[str, Manifest], device: str = "cpu") -> None:
        self.stage, self.store, self.manifests, self.device = stage, store, manifests, torch.device(device)
        self.setup = stage.setup
        if self.device.type == "cuda":
            torch.backends.cudnn.deterministic = True  # A restarted stage must end as an undisturbed one does.
        self.curve: Curve = []
        self.state: Tensors = {}
        """What a checkpoint holds. After a restart it starts as the last checkpoint left it."""
        self._started = self._saved = time.monotonic()

    def run(self) -> Generator[None, None, Manifest]:
        """Train from the last checkpoint, if any, and store the output. Closing this early leaves a checkpoint."""
        if found := self.store.checkpoint(self.stage.key, self._progress().parents):
            checkpoint, self.state = found
            self.curve = list(checkpoint.curve)
            self._started -= checkpoint.seconds
        output = yield from self.stage.train(self)
        return self.store.commit(self.stage, output, self._progress())

    def pause(self, state: Callable[[], Tensors]) -> Generator[None, None, None]:
        """End an epoch. ``state`` is called if a checkpoint is due, or if the stage is stopped here."""
        if time.monotonic() - self._saved >= CHECKPOINT_SECONDS:
            self._save(state())
        try:
            yield
        except GeneratorExit:
            self._save(state())
            raise

    @cached_property
    def train(self) -> Signals:
        setup, split = self.setup, self._split("train")
        signals = split.signals[: setup.rows]
        if setup.pool:
            pool = self.tensors(setup.pool)["signals"].numpy()
            signals = np.concatenate([signals[: setup.rows - len(pool)], pool])
        return Signals.of(setup.data, Split(signals, split.targets[: setup.labelled]), self.device)

    @cached_property
    def validation(self) -> Signals:
        data, split = self.setup.data, self._split("validation")
        counts = [domain.validation for domain in data.domains]
        domains = interleaving(counts)[1][: len(split.signals)] if counts else None
        return Signals.of(data, Split(split.signals, split.targets, domains), self.device)

    @cached_property
    def task(self) -> Task:
        return task_for(self.setup, self.train.targets)

    def hidden_labels(self) -> Tensor:
        """The labels that ``labelled_fraction`` hid. They are for reporting, and must never reach a loss."""
        hidden = self._split("train").targets[self.setup.labelled : 0 if self.setup.pool else None]
        return torch.as_tensor(hidden, device=self.device)

    def tensors(self, stage: Stage) -> Tensors:
        return self.store.tensors(self.manifests[stage.key])

    def metrics(self, stage: Stage) -> dict[str, float]:
        return self.manifests[stage.key].metrics

    def seed(self, *purpose: object, kind: str | None = None) -> int:
        """A seed that depends on the stage's kind and not on its key, so that sibling candidates are paired."""
        return int(digest([self.setup.seed, kind or self.stage.kind, *purpose])[:15], 16)

    def augmented(self, epoch: int, kind: str | None = None) -> Augmented:
        """The training signals as a stage of this kind sees them in this epoch."""
        generator = torch.Generator().manual_seed(self.seed("views", epoch, kind=kind))
        return self.train.augmented(self.setup.shift, generator)

    def passes(self, rows: int, batch: int) -> int:
        return self.setup.passes(rows, batch)

    def build[Network: nn.Module](self, name: str, make: Callable[[], Network]) -> Network:
        """Make a network on the device. Its random start does not depend on what was made before it."""
        torch.manual_seed(self.seed("start", name))
        network = make().to(self.device)
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
        return network

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.setup.precision == "bfloat16")

    def predict(self, network: nn.Module, signals: Signals) -> Tensor:
        network.eval()
        with torch.no_grad(), self.autocast():
            return torch.cat([network(batch.signals) for batch in signals.plain()])

    def score(self, network: nn.Module) -> float:
        return self.stage.score(self, network, self.validation)

    def judge(self, outputs: Tensor, signals: Signals) -> float:
        """The task's score. Each domain counts the same, whatever its size."""
        return statistics.fmean(self.task.score(outputs[rows], signals.targets[rows]) for rows in signals.by_domain())

    def _split(self, name: str) -> Split:
        return self.store.split(self.setup.data, name)

    def _progress(self) -> Checkpoint:
        parents = parent_digests(self.stage, self.manifests)
        return Checkpoint(parents=parents, curve=self.curve, seconds=time.monotonic() - self._started)

    def _save(self, state: Tensors) -> None:
        self.store.save_checkpoint(self.stage.key, self._progress(), self.state | state)
        self._saved = time.monotonic()


def stored_job(stage: Stage, store: Store, keys: Iterable[str]) -> Job | None:
    """A job that can read a trained stage, or None if any of its lineage is not stored.

    ``keys`` are those that the lineage had when it was trained; a later release's code would give it others.
    """
    manifests: dict[str, Manifest] = {}
    for key in keys:
        stage, step = _next_step(stage, manifests)
        parents = (manifests[parent.key] for parent in step.parents)
        if not (found := store.find(key, {parent.key: parent.digest for parent in parents})):
            return None
        manifests[step.key] = found
    return Job(stage, store, manifests)


def as_decided(stage: Stage, manifests: Mapping[str, Manifest]) -> Stage:
    return decided(stage, lambda step: manifests[step.key].metrics if step.key in manifests else None)[0]


def parent_digests(stage: Stage, manifests: Mapping[str, Manifest]) -> dict[str, str]:
    return {parent.key: manifests[parent.key].digest for parent in stage.parents}


def train_here(stage: Stage, store: Store, device: str = "cpu") -> Job:
    """Train a stage and whatever it lacks in this process, with no Ray: for a debugger or a bare GPU machine."""
    manifests: dict[str, Manifest] = {}
    while stage.key not in manifests:
        stage, step = _next_step(stage, manifests)
        found = store.find(step.key, parent_digests(step, manifests))
        running = Job(step, store, manifests, device).run()
        while found is None:
            try:
                next(running)
            except StopIteration as end:
                found = end.value
        manifests[step.key] = found
    return Job(stage, store, manifests, device)


def _next_step(last: Stage, manifests: Mapping[str, Manifest]) -> tuple[Stage, Stage]:
    last = as_decided(last, manifests)
    return last, next(step for key, step in last.lineage.items() if key not in manifests)
