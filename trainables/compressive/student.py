"""The stages that move a teacher's knowledge into the student (Algorithm 1, lines 15 to 20)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from trainables.batches import Batch
from trainables.compressive.layers import folded
from trainables.compressive.measurement import Shape
from trainables.compressive.networks import chain
from trainables.compressive.teacher import TrainTeacher, imitate, started
from trainables.job import Job
from trainables.loop import fit, size
from trainables.settings import Schedule
from trainables.stage import Output, Stage, Training


@dataclass(frozen=True)
class TransferSensing(Stage):
    """Eq. 5: the linear sensor E imitates the teacher's measurements."""

    kind = "sensing"
    teacher: TrainTeacher
    schedule: Schedule

    def train(self, job: Job) -> Training:
        student = chain(sensing=job.build("sensing", self.teacher.autoencoder.codec.sensor))
        error = yield from imitate(job, student, folded(self.teacher.frozen(job)[:1]), self.schedule)
        return Output(student.state_dict(), {"error": error})


@dataclass(frozen=True)
class TransferSynthesis(Stage):
    """Eq. 6: E and a copy of the teacher's decoder imitate the teacher's features."""

    kind = "synthesis"
    teacher: TrainTeacher
    sensing: TransferSensing | None
    schedule: Schedule

    def train(self, job: Job) -> Training:
        codec = self.teacher.autoencoder.codec
        decoder = started(job, chain(synthesis=job.build("synthesis", codec.decoder)), self.teacher)[0]
        student = started(job, chain(sensing=job.build("sensing", codec.sensor), synthesis=decoder), self.sensing)
        error = yield from imitate(job, student, folded(self.teacher.frozen(job)[:2]), self.schedule)
        return Output(student.state_dict(), {"error": error})


@dataclass(frozen=True)
class StorePredictions(Stage):
    """The teacher's outputs for each row as distillation will see it in each epoch, computed once for every λ."""

    kind = "predictions"
    teacher: TrainTeacher
    stored_epochs: int

    @property
    def epochs(self) -> int:
        return max(1, self.stored_epochs)

    def train(self, job: Job) -> Training:
        teacher = folded(self.teacher.frozen(job))
        if self.setup.labelled < self.setup.rows:
            job.state["labels"] = job.predict(teacher, job.train).argmax(1)[self.setup.labelled :]
        for epoch in range(sum(name.isdigit() for name in job.state), self.stored_epochs):
            job.state[str(epoch)] = _predicted(job, teacher, epoch)
            yield from job.pause(dict)
        return Output(job.state)


def _predicted(job: Job, teacher: nn.Module, epoch: int) -> Tensor:
    views, rows = job.augmented(epoch, Distil.kind), torch.arange(len(job.train), device=job.device)
    with job.autocast():
        return torch.cat([teacher(views[chunk]) for chunk in rows.split(job.train.chunk)])


@dataclass(frozen=True)
class Distil(Stage):
    """Eq. 7 and 12: the whole student learns the task, and λ times the teacher's predictions."""

    kind = "distil"
    prunable = True
    teacher: TrainTeacher
    transferred: TransferSynthesis | TransferSensing | None
    predictions: StorePredictions
    schedule: Schedule
    weight: float
    task_from_teacher: bool

    def untrained(self, job: Job) -> nn.Sequential:
        codec = self.teacher.autoencoder.codec
        sensing, synthesis = job.build("sensing", codec.sensor), job.build("synthesis", codec.decoder)
        return chain(sensing=sensing, synthesis=synthesis, task=self.teacher.classifier.untrained(job))

    def train(self, job: Job) -> Training:
        student = started(job, self.untrained(job), self.transferred)
        if self.task_from_teacher:
            started(job, student[2:], self.teacher)
        stored, targets = job.tensors(self.predictions), job.train.targets
        if "labels" in stored:
            targets = torch.cat([targets, stored["labels"].to(job.device)])
        taught = torch.zeros(len(job.train), self.setup.data.outputs, device=job.device)

        def listen(epoch: int) -> None:
            if self.weight:
                known = stored.get(str(epoch))
                taught.copy_(_predicted(job, folded(self.teacher.frozen(job)), epoch) if known is None else known)

        def loss(batch: Batch) -> Tensor:
            outputs = student(batch.signals)
            value = job.task.loss(outputs, targets[batch.rows])
            return value + self.weight * job.task.distillation(outputs, taught[batch.rows]) if self.weight else value

        score = yield from fit(job, student, self.schedule, loss, before_epoch=listen)
        about = {f"teacher_{name}": value for name, value in job.metrics(self.teacher).items()}
        about |= job.metrics(self.setup.pool) if self.setup.pool else {}
        return student_output(job, student, score, self.teacher.autoencoder.codec.measurement, about)

    def networks(self, job: Job) -> dict[str, nn.Module]:
        return {"student": started(job, self.untrained(job), self), "teacher": self.teacher.frozen(job)}


def student_output(job: Job, student: nn.Module, score: float, measurement: Shape, more: dict[str, float]) -> Output:
    count = math.prod(measurement)
    metrics = {"score": score, "student_size": size(student), "measurements": count}
    return Output(student.state_dict(), metrics | {"measurement_rate": count / math.prod(job.setup.data.shape)} | more)
