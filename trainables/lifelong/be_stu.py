"""BE-Stu: the teacher is a BatchEnsemble of VAEs, with shared weights, and rank-1 factors and biases per domain."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from trainables.batches import Batch
from trainables.job import Job
from trainables.lifelong.networks import Vae
from trainables.lifelong.objectives import negative_elbo
from trainables.lifelong.sequence import Learn, restored
from trainables.stage import Training


class _RankOne(nn.Module):
    """W ∘ r sᵀ, over a weight's first two axes."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        rest = [1] * (weight.ndim - 2)
        self.rows = nn.Parameter(torch.ones(weight.shape[0], 1, *rest))
        self.columns = nn.Parameter(torch.ones(1, weight.shape[1], *rest))

    def forward(self, weight: Tensor) -> Tensor:
        return weight * (self.rows * self.columns)


@dataclass(frozen=True)
class LearnEnsemble(Learn):
    def member(self, job: Job, trained: Learn | None) -> Vae:
        def make() -> Vae:
            vae = Vae(self.architecture)
            for layer in list(vae.modules()):
                if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                    register_parametrization(layer, "weight", _RankOne(layer.weight))
            return vae

        return restored(job, "member", make, trained)

    def train(self, job: Job) -> Training:
        *earlier, _ = self.sequence
        student, member = self.vae(job, "student", self.previous), self.member(job, earlier[0] if earlier else None)
        members = [self.member(job, step) for step in earlier]
        for name, weight in member.named_parameters():
            weight.requires_grad_(not earlier or not name.endswith(".original"))

        def learn(batch: Batch) -> Tensor:
            share = math.ceil(len(batch.rows) / len(self.sequence))
            return negative_elbo(
                student, torch.cat([batch.signals[:share], *(m.sample(share) for m in members)])
            ).mean()

        networks: dict[str, nn.Module] = {"student": student, "member": member}
        return self.fit(job, networks, lambda batch: negative_elbo(member, batch.signals).mean(), learn)

    def sizes(self, job: Job) -> dict[str, float]:
        weights = dict(self.member(job, None).named_parameters())
        shared = sum(weight.numel() for name, weight in weights.items() if name.endswith(".original"))
        own = sum(weight.numel() for weight in weights.values()) - shared
        return {"teacher_size": shared + len(self.sequence) * own}
