"""The lifelong methods, each a function from settings to its last stage."""

from dataclasses import dataclass

from trainables.data.messages import dimensions
from trainables.errors import InputError
from trainables.job import Job
from trainables.lifelong.lkd import Compare, LearnLkd, Rule
from trainables.lifelong.networks import Architecture, vae_size
from trainables.lifelong.objectives import negative_elbo
from trainables.lifelong.quality import WINDOW
from trainables.lifelong.sequence import Assess, Learn
from trainables.lifelong.settings import ExpansionSettings, LifelongSettings, VaeSettings
from trainables.method import Method
from trainables.metric import reconstruction_metric
from trainables.stage import Setup, Stage, Training


@dataclass(frozen=True)
class LearnAlone(Learn):
    """A VAE with no teacher."""

    def train(self, job: Job) -> Training:
        student = self.vae(job, "student", self.previous)
        return self.fit(job, {"student": student}, lambda batch: negative_elbo(student, batch.signals).mean())


def lkd(settings: LifelongSettings, setup: Setup) -> Stage:
    return Assess(setup, experts(settings.lifelong, settings.vae, setup))


def experts(settings: ExpansionSettings, vae: VaeSettings, setup: Setup) -> LearnLkd:
    """For each new domain: compare the experts with it, expand or reuse one, and teach the student."""
    architecture, (first, *later) = _architecture(vae, setup), _streams(setup)
    most = settings.size_limit // vae_size(architecture) if settings.size_limit else len(later) + 1
    if not most:
        raise InputError(
            f"lifelong.size_limit={settings.size_limit} is less than one expert, which has "
            f"{vae_size(architecture):,} parameters. Raise it, or lower vae.width."
        )
    rule = Rule(threshold=settings.threshold or 0, similarity=settings.similarity, most_experts=most)
    stage = LearnLkd(first, None, architecture, vae.schedule, None, 0, settings.eta)
    for stream in later:
        stage = LearnLkd(stream, stage, architecture, vae.schedule, Compare(stream, stage), rule, settings.eta)
    return stage


def finetuned_vae(settings: LifelongSettings, setup: Setup) -> Stage:
    stage = None
    for stream in _streams(setup):
        stage = LearnAlone(stream, stage, _architecture(settings.vae, setup), settings.vae.schedule)
    assert stage
    return Assess(setup, stage)


def pooled_vae(settings: LifelongSettings, setup: Setup) -> Stage:
    pooled = setup.but(rows=setup.data.train + setup.data.unlabelled, labelled=0)
    return Assess(setup, LearnAlone(pooled, None, _architecture(settings.vae, setup), settings.vae.schedule))


def _streams(setup: Setup) -> list[Setup]:
    return [setup.but(data=data, rows=data.train + data.unlabelled, labelled=0) for data in setup.data.domains]


def _architecture(vae: VaeSettings, setup: Setup) -> Architecture:
    if min(setup.data.shape[:2]) < WINDOW:
        raise InputError(f"Images of {dimensions(setup.data.shape)} are too small for SSIM. Set dataset.size=8x8.")
    return Architecture(image=setup.data.shape, width=vae.width, latent=vae.latent)


_DEPLOYMENT = "trainables.lifelong.deployment:deploy"
LKD = Method(LifelongSettings, lkd, reconstruction_metric, deployment=_DEPLOYMENT)
FINETUNED_VAE = Method(LifelongSettings, finetuned_vae, reconstruction_metric, control=True, deployment=_DEPLOYMENT)
POOLED_VAE = Method(LifelongSettings, pooled_vae, reconstruction_metric, control=True, deployment=_DEPLOYMENT)
