"""The stages that train the teacher, the paper's prior-generating model (Algorithm 1, lines 7 to 12)."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from trainables.code import module_of
from trainables.compressive.networks import Codec, TaskNetwork, chain
from trainables.job import Job
from trainables.loop import fit, part, size
from trainables.settings import Schedule
from trainables.stage import Output, Stage, Training


@dataclass(frozen=True)
class TrainClassifier(Stage):
    """The task network N on uncompressed signals."""

    kind = "classifier"
    network: TaskNetwork
    schedule: Schedule

    @property
    def modules(self) -> tuple[str, ...]:
        return (__name__, module_of(self.network.custom)) if self.network.custom else (__name__,)

    def untrained(self, job: Job) -> nn.Module:
        return job.build("task", lambda: self.network.build(job.task))

    def train(self, job: Job) -> Training:
        network = chain(task=self.untrained(job))
        score = yield from fit_task(job, network, self.schedule)
        return Output(network.state_dict(), {"score": score, "student_size": size(network)})

    def networks(self, job: Job) -> dict[str, nn.Module]:
        return {"student": started(job, chain(task=self.untrained(job)), self)}


@dataclass(frozen=True)
class TrainAutoencoder(Stage):
    """E_P and D_P as an L1 autoencoder; or, with ``linear``, the student's E and D."""

    kind = "autoencoder"
    codec: Codec
    schedule: Schedule
    linear: bool = False

    def untrained(self, job: Job) -> dict[str, nn.Module]:
        sensing = job.build("sensing", self.codec.sensor if self.linear else self.codec.encoder)
        return {"sensing": sensing, "synthesis": job.build("synthesis", self.codec.decoder)}

    def train(self, job: Job) -> Training:
        network = chain(**self.untrained(job))
        error = yield from imitate(job, network, nn.Identity(), self.schedule)
        return Output(network.state_dict(), {"error": error})


@dataclass(frozen=True)
class TrainTeacher(Stage):
    """N_P(D_P(E_P(Y))) end to end on the task."""

    kind = "teacher"
    classifier: TrainClassifier
    autoencoder: TrainAutoencoder
    schedule: Schedule

    def untrained(self, job: Job) -> nn.Sequential:
        return chain(**self.autoencoder.untrained(job), task=self.classifier.untrained(job))

    def frozen(self, job: Job) -> nn.Sequential:
        return started(job, self.untrained(job), self).eval().requires_grad_(False)

    def train(self, job: Job) -> Training:
        network = started(job, self.untrained(job), self.classifier, self.autoencoder)
        score = yield from fit_task(job, network, self.schedule)
        return Output(network.state_dict(), {"score": score, "size": size(network)})


def started(job: Job, network: nn.Sequential, *stages: Stage | None) -> nn.Sequential:
    """Give each part of the network the weights that these stages stored for it; later stages overrule earlier."""
    for tensors in map(job.tensors, filter(None, stages)):
        for name, child in network.named_children():
            if weights := part(name, tensors):
                child.load_state_dict(weights)
    return network


def fit_task(job: Job, network: nn.Module, schedule: Schedule) -> Generator[None, None, float]:
    return fit(
        job, network, schedule, lambda batch: job.task.loss(network(batch.signals), job.train.targets[batch.rows])
    )


def imitate(
    job: Job, network: nn.Module, model: Callable[[Tensor], Tensor], schedule: Schedule
) -> Generator[None, None, float]:
    """Minimise the L1 distance between the network's outputs and those of a fixed ``model``."""
    with torch.no_grad(), job.autocast():
        expected = torch.cat([model(batch.signals) for batch in job.validation.plain()])
    return fit(
        job,
        network,
        schedule,
        lambda batch: l1(network(batch.signals), model(batch.signals)),
        error=lambda: float(l1(job.predict(network, job.validation), expected)),
    )


def l1(outputs: Tensor, targets: Tensor) -> Tensor:
    return nn.functional.l1_loss(outputs.float(), targets.float())
