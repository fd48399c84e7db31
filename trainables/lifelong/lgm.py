"""LGM (Ramapuram et al.): the teacher is the previous student, and a categorical latent gains a value per domain."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from trainables.batches import Batch
from trainables.data.domain_list import MOST_DOMAINS
from trainables.job import Job
from trainables.lifelong.networks import Architecture, Encoder, Gaussian, Vae
from trainables.lifelong.objectives import divergence, drawn, squared_loss
from trainables.lifelong.sequence import Learn, restored
from trainables.loop import size
from trainables.stage import Training


class _Encoder(Encoder):
    """It has room for every domain, and uses the first ``categories``."""

    def __init__(self, architecture: Architecture, categories: int) -> None:
        super().__init__(architecture, MOST_DOMAINS)
        self.categories = categories

    def outputs(self, images: Tensor) -> tuple[Gaussian, Tensor]:
        """The Gaussian posterior, and the log probabilities of the categorical one."""
        posterior, logits = super().outputs(images)
        return posterior, logits[:, : self.categories].log_softmax(1)

    def forward(self, images: Tensor) -> Tensor:
        (mean, _), categories = self.outputs(images)
        return _code(mean, categories.exp())


class _Vae(Vae):
    def __init__(self, architecture: Architecture, categories: int) -> None:
        super().__init__(architecture, _Encoder(architecture, categories), architecture.latent + MOST_DOMAINS)
        self.categories = categories

    def prior(self, count: int) -> Tensor:
        noise = super().prior(count)
        categories = torch.randint(self.categories, (count,), device=noise.device)
        return _code(noise, nn.functional.one_hot(categories, self.categories).to(noise))


@dataclass(frozen=True)
class LearnLgm(Learn):
    def vae(self, job: Job, name: str, trained: Learn | None) -> Vae:
        return restored(job, name, lambda: _Vae(self.architecture, len(self.sequence)), trained)

    def train(self, job: Job) -> Training:
        student, count = self.vae(job, "student", self.previous), len(self.sequence)
        teacher = self.previous.student(job).requires_grad_(False) if self.previous else None

        def loss(batch: Batch) -> Tensor:
            new = math.ceil(len(batch.rows) / count)
            images = (
                torch.cat([batch.signals[:new], teacher.sample(len(batch.rows) - new)]) if teacher else batch.signals
            )
            posterior, categories = student.encoder.outputs(images)
            rebuilt = student.decoder(_code(drawn(posterior), nn.functional.gumbel_softmax(categories)))
            to_uniform = (categories.exp() * (categories + math.log(count))).sum(1)
            total = (squared_loss(images, rebuilt) + divergence(posterior) + to_uniform).sum()
            if teacher:
                # The teacher lacks the newest value, so this also keeps replayed rows out of it.
                taught = teacher.encoder.outputs(images[new:])[1]
                total = total + (taught.exp() * (taught - categories[new:, :-1])).sum()
            return total / len(images)

        return self.fit(job, {"student": student}, loss)

    def sizes(self, job: Job) -> dict[str, float]:
        return {"teacher_size": size(self.student(job))}


def _code(gaussian: Tensor, categories: Tensor) -> Tensor:
    return torch.cat([gaussian, nn.functional.pad(categories, (0, MOST_DOMAINS - categories.shape[1]))], 1)
