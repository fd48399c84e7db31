"""A method of one's own: plain teacher-student classification with a softmax temperature. See docs/own-pipeline.md."""

import math
from dataclasses import dataclass

from pydantic import Field
from torch import Tensor, nn

from trainables.batches import Batch
from trainables.job import Job
from trainables.loop import fit, size
from trainables.method import Method
from trainables.settings import Schedule, Settings
from trainables.stage import Output, Setup, Stage, Training


class Dense(Schedule):
    hidden: int = Field(256, ge=1)


class Student(Dense):
    temperature: float = Field(2, gt=0)


class TemperatureSettings(Settings):
    teacher: Dense = Dense()
    student: Student = Student(hidden=16)


def dense(job: Job, hidden: int, trained: Stage | None = None) -> nn.Module:
    inputs, outputs = math.prod(job.setup.data.shape), job.setup.data.outputs
    layers = job.build(
        "dense", lambda: nn.Sequential(nn.Flatten(), nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
    )
    if trained:
        layers.load_state_dict(job.tensors(trained))
    return layers


@dataclass(frozen=True)
class Teach(Stage):
    kind = "teacher"
    schedule: Dense

    def train(self, job: Job) -> Training:
        teacher, labels = dense(job, self.schedule.hidden), job.train.targets
        score = yield from fit(job, teacher, self.schedule, lambda b: job.task.loss(teacher(b.signals), labels[b.rows]))
        return Output(teacher.state_dict(), {"teacher_score": score, "teacher_size": size(teacher)})


@dataclass(frozen=True)
class Learn(Stage):
    kind = "student"
    prunable = True
    teacher: Teach
    schedule: Student

    def train(self, job: Job) -> Training:
        teacher = dense(job, self.teacher.schedule.hidden, self.teacher).requires_grad_(False)
        student, heat = dense(job, self.schedule.hidden), self.schedule.temperature

        def loss(batch: Batch) -> Tensor:
            outputs, taught = student(batch.signals), (teacher(batch.signals) / heat).softmax(1)
            hard, soft = job.task.loss(outputs, job.train.targets[batch.rows]), job.task.loss(outputs / heat, taught)
            return hard + heat**2 * soft

        score = yield from fit(job, student, self.schedule, loss)
        return Output(student.state_dict(), {"score": score, "student_size": size(student)} | job.metrics(self.teacher))

    def networks(self, job: Job) -> dict[str, nn.Module]:
        teacher = dense(job, self.teacher.schedule.hidden, self.teacher)
        return {"student": dense(job, self.schedule.hidden, self), "teacher": teacher}


def pipeline(settings: TemperatureSettings, setup: Setup) -> Stage:
    return Learn(setup, Teach(setup, settings.teacher), settings.student)


METHOD = Method(TemperatureSettings, pipeline)
