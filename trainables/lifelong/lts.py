"""LTS (Ye and Bors): the teacher is one WGAN-GP, conditioned on the domain, which replays itself."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from trainables.batches import Batch
from trainables.data.domain_list import MOST_DOMAINS
from trainables.job import Job
from trainables.lifelong.networks import Architecture
from trainables.lifelong.objectives import divergence, drawn, squared_loss
from trainables.lifelong.sequence import Learn, restored
from trainables.loop import fit, size
from trainables.settings import Schedule
from trainables.stage import Output, Stage, Training

_PENALTY = 10


class _Gan(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.latent, self.generator = architecture.latent, architecture.decoder(architecture.latent + MOST_DOMAINS)
        self.critic = nn.Sequential(architecture.features(), nn.Linear(architecture.scaled(1024), MOST_DOMAINS))

    def forward(self, domains: Tensor) -> Tensor:
        noise = torch.randn(len(domains), self.latent, device=domains.device)
        return self.generator(torch.cat([noise, nn.functional.one_hot(domains, MOST_DOMAINS)], 1))

    def judged(self, images: Tensor, domains: Tensor) -> Tensor:
        return self.critic(images).float().gather(1, domains[:, None])

    def replayed(self, new: Tensor, domain: int) -> tuple[Tensor, Tensor]:
        """A batch with an equal share for each domain so far: real images for this one, and samples for the others."""
        domains = (domain - torch.arange(len(new), device=new.device)) % (domain + 1)
        images = new.clone()
        if domain:
            # The rows of earlier domains. Counting them with a mask would wait for the GPU.
            earlier = torch.arange(len(new) * domain // (domain + 1), device=new.device) * (domain + 1) // domain + 1
            with torch.no_grad():
                images[earlier] = self(domains[earlier]).clamp(0, 1)
        return images, domains


@dataclass(frozen=True)
class TrainGan(Stage):
    kind = "gan"
    previous: "TrainGan | None"
    architecture: Architecture
    schedule: Schedule

    @property
    def domain(self) -> int:
        return self.previous.domain + 1 if self.previous else 0

    def gan(self, job: Job, trained: "TrainGan | None") -> _Gan:
        return restored(job, "gan", lambda: _Gan(self.architecture), trained)

    def train(self, job: Job) -> Training:
        gan, former = self.gan(job, self.previous), self.gan(job, self.previous)

        def criticise(batch: Batch) -> Tensor:
            real, domains = former.replayed(batch.signals, self.domain)
            with torch.no_grad():
                fake = gan(domains)
            between = real.lerp(fake, torch.rand(len(real), 1, 1, 1, device=real.device)).requires_grad_()
            (slope,) = torch.autograd.grad(gan.judged(between, domains).sum(), between, create_graph=True)
            penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
            return (gan.judged(fake, domains) - gan.judged(real, domains)).mean() + _PENALTY * penalty

        def generate(batch: Batch) -> Tensor:
            domains = torch.randint(self.domain + 1, batch.rows.shape, device=job.device)
            # The optimiser steps whatever has a gradient, and the critic must not follow this loss.
            gan.critic.requires_grad_(False)
            loss = -gan.judged(gan(domains), domains).mean()
            gan.critic.requires_grad_(True)
            return loss

        def distance() -> float:
            """The critic's estimate, between this domain's validation images and samples."""
            with torch.no_grad():
                real = next(job.validation.plain()).signals
                domains = torch.full((len(real),), self.domain, device=job.device)
                return float((gan.judged(real, domains) - gan.judged(gan(domains), domains)).mean())

        stored = nn.ModuleDict({"gan": gan})
        yield from fit(job, stored, self.schedule, criticise, generate, error=distance, keep_last=True)
        return Output(stored.state_dict(), {"size": size(gan)})


@dataclass(frozen=True)
class LearnLts(Learn):
    """A VAE whose prior is N(the domain's index, I), with a classifier of the domain on z."""

    gan: TrainGan

    def train(self, job: Job) -> Training:
        student, teacher = self.vae(job, "student", self.previous), self.gan.gan(job, self.gan)
        classifier = restored(job, "classifier", lambda: nn.Linear(student.inputs, MOST_DOMAINS), self.previous)

        def loss(batch: Batch) -> Tensor:
            images, domains = teacher.replayed(batch.signals, self.gan.domain)
            mean, log_variance = student.posterior(images)
            code = drawn((mean, log_variance))
            elbo = squared_loss(images, student.decoder(code)) + divergence((mean - domains[:, None], log_variance))
            return elbo.mean() + nn.functional.cross_entropy(classifier(code).float(), domains)

        return self.fit(job, {"student": student, "classifier": classifier}, loss)

    def sizes(self, job: Job) -> dict[str, float]:
        return {"teacher_size": job.metrics(self.gan)["size"]}
