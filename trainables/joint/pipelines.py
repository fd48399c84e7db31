"""streams ─► lkd ─► a pool of the experts' samples ─► mclwp_s, with the labelled sets that were kept."""

from dataclasses import dataclass

import torch

from trainables.compressive.pipelines import MCLWP_S, mclwp_s
from trainables.job import Job
from trainables.joint.settings import JointSettings
from trainables.lifelong.lkd import LearnLkd
from trainables.lifelong.pipelines import experts
from trainables.method import Method
from trainables.stage import Output, Setup, Stage, Training

_BATCH = 256


@dataclass(frozen=True)
class SamplePool(Stage):
    """One image for each row of its setup. An expert's share is that of the domains that it learnt."""

    kind = "pool"
    last: LearnLkd

    def train(self, job: Job) -> Training:
        yield from ()
        experts, rows = self.last.experts(job), torch.arange(self.setup.rows)
        owners = [expert for expert, stages in zip(experts, self.last.lessons, strict=True) for _ in stages]
        torch.manual_seed(job.seed("samples"))
        images = [
            (expert.sample(len(chunk)) / self.setup.data.scale).round().byte()
            for expert, share in zip(owners, rows.tensor_split(len(owners)), strict=True)
            for chunk in share.split(_BATCH)
        ]
        sizes = self.last.sizes(job)
        return Output({"signals": torch.cat(images)}, {name: sizes[name] for name in ("experts", "experts_size")})


def joint(settings: JointSettings, setup: Setup) -> Stage:
    pool = SamplePool(setup.but(rows=settings.pool, labelled=0), experts(settings.lifelong, settings.vae, setup))
    return mclwp_s(settings, setup, pool)


JOINT = Method(JointSettings, joint, deployment=MCLWP_S.deployment)
