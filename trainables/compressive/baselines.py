"""Students without a teacher: MCL, MCLw/oP, and a fixed random sensor as a control."""

from dataclasses import dataclass

from torch import nn

from trainables.compressive.measurement import Shape
from trainables.compressive.multilinear import Multilinear, hosvd
from trainables.compressive.networks import chain
from trainables.compressive.student import student_output
from trainables.compressive.teacher import TrainAutoencoder, TrainClassifier, fit_task, started
from trainables.job import Job
from trainables.settings import Schedule
from trainables.stage import Stage, Training


@dataclass(frozen=True)
class FinetuneMultilinear(Stage):
    """Multilinear E and D before the pretrained classifier. Φ starts from the HOSVD, or stays random."""

    kind = "finetune"
    classifier: TrainClassifier
    measurement: Shape
    schedule: Schedule
    learn_sensor: bool

    def untrained(self, job: Job) -> tuple[Multilinear, Multilinear, nn.Sequential]:
        signal = self.setup.data.shape
        sensing = job.build("sensing", lambda: Multilinear(signal, self.measurement))
        synthesis = job.build("synthesis", lambda: Multilinear(self.measurement, signal))
        return sensing, synthesis, chain(sensing=sensing, synthesis=synthesis, task=self.classifier.untrained(job))

    def train(self, job: Job) -> Training:
        sensing, synthesis, student = self.untrained(job)
        if self.learn_sensor:
            sensing.assign(hosvd((batch.signals for batch in job.train.plain()), self.measurement))
        sensing.requires_grad_(self.learn_sensor)
        synthesis.assign(factor.T for factor in sensing.factors)
        score = yield from fit_task(job, started(job, student, self.classifier), self.schedule)
        return student_output(job, student, score, self.measurement, {})

    def networks(self, job: Job) -> dict[str, nn.Module]:
        return {"student": started(job, self.untrained(job)[2], self)}


@dataclass(frozen=True)
class FinetuneStudent(Stage):
    """The student's own architecture, from its L1 autoencoder and the pretrained classifier."""

    kind = "finetune"
    classifier: TrainClassifier
    autoencoder: TrainAutoencoder
    schedule: Schedule

    def untrained(self, job: Job) -> nn.Sequential:
        return chain(**self.autoencoder.untrained(job), task=self.classifier.untrained(job))

    def train(self, job: Job) -> Training:
        student = started(job, self.untrained(job), self.classifier, self.autoencoder)
        score = yield from fit_task(job, student, self.schedule)
        return student_output(job, student, score, self.autoencoder.codec.measurement, {})

    def networks(self, job: Job) -> dict[str, nn.Module]:
        return {"student": started(job, self.untrained(job), self)}
