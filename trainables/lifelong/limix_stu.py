"""LIMix-Stu (Ye and Bors): experts on a shared trunk, each of which scores a new domain by its own ELBO gap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from trainables.job import Job
from trainables.lifelong.lkd import LearnLkd
from trainables.lifelong.networks import Architecture, Vae, vae_size
from trainables.lifelong.objectives import negative_elbo
from trainables.loop import size


@dataclass(frozen=True)
class LearnLimix(LearnLkd):
    def chosen(self, scores: Sequence[float], threshold: float) -> int:
        return len(scores) if min(scores) > threshold else scores.index(min(scores))

    def judge(self, student: Vae, expert: Vae) -> Vae:
        return expert

    def learner(self, job: Job, earlier: LearnLkd | None) -> Vae:
        expert = super().learner(job, earlier)
        if self.previous:
            trunk = _trunk(expert).requires_grad_(False)
            trunk.load_state_dict(_trunk(self.vae(job, "expert", self.sequence[0])).state_dict())
        return expert

    def transfer(self, student: Vae, experts: Sequence[Vae], samples: Sequence[Tensor]) -> Tensor:
        return negative_elbo(student, torch.cat([*samples]))

    @classmethod
    def size_of(cls, architecture: Architecture, experts: int) -> int:
        return experts * vae_size(architecture) - (experts - 1) * _trunk_size(architecture)


def _trunk(vae: Vae) -> nn.ModuleList:
    """The encoder's convolutions and the decoder's dense layer."""
    return nn.ModuleList([*(layer for layer in vae.encoder.features if isinstance(layer, nn.Conv2d)), vae.decoder[0]])


@cache
def _trunk_size(architecture: Architecture) -> int:
    with torch.device("meta"):
        return size(_trunk(Vae(architecture)))
