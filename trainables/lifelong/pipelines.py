"""The lifelong methods, each a function from settings to its last stage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from trainables.data.dataset import Dataset
from trainables.data.messages import dimensions
from trainables.errors import InputError
from trainables.job import Job
from trainables.lifelong.be_stu import LearnEnsemble
from trainables.lifelong.lgm import LearnLgm
from trainables.lifelong.limix_stu import LearnLimix
from trainables.lifelong.lkd import Compare, LearnLkd, Rule
from trainables.lifelong.lts import LearnLts, TrainGan
from trainables.lifelong.networks import Architecture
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


def limix_stu(settings: LifelongSettings, setup: Setup) -> Stage:
    expansion = settings.lifelong.model_copy(update={"similarity": "elbo", "eta": 0.0})
    return Assess(setup, experts(expansion, settings.vae, setup, LearnLimix))


def lts(settings: LifelongSettings, setup: Setup) -> Stage:
    architecture, teacher, stage = _architecture(settings.vae, setup), None, None
    for stream in _streams(setup):
        teacher = TrainGan(stream, teacher, architecture, settings.gan)
        stage = LearnLts(stream, stage, architecture, settings.vae.schedule, teacher)
    assert stage
    return Assess(setup, stage)


def in_turn(learn: type[Learn]) -> Callable[[LifelongSettings, Setup], Stage]:
    """The pipeline of a method that needs only the stage of the domain before."""

    def pipeline(settings: LifelongSettings, setup: Setup) -> Stage:
        stage = None
        for stream in _streams(setup):
            stage = learn(stream, stage, _architecture(settings.vae, setup), settings.vae.schedule)
        assert stage
        return Assess(setup, stage)

    return pipeline


def experts(settings: ExpansionSettings, vae: VaeSettings, setup: Setup, learn: type[LearnLkd] = LearnLkd) -> LearnLkd:
    """For each new domain: compare the experts with it, expand or reuse one, and teach the student."""
    architecture, (first, *later) = _architecture(vae, setup), _streams(setup)
    sizes = [learn.size_of(architecture, count + 1) for count in range(len(later) + 1)]
    most = sum(size <= (settings.size_limit or size) for size in sizes)
    if not most:
        raise InputError(
            f"lifelong.size_limit={settings.size_limit} is less than one expert, which has "
            f"{sizes[0]:,} parameters. Raise it, or lower vae.width."
        )
    rule = Rule(threshold=settings.threshold or 0, similarity=settings.similarity, most_experts=most)
    stage = learn(first, None, architecture, vae.schedule, None, 0, settings.eta)
    for stream in later:
        stage = learn(stream, stage, architecture, vae.schedule, Compare(stream, stage), rule, settings.eta)
    return stage


def pooled_vae(settings: LifelongSettings, setup: Setup) -> Stage:
    pooled = _stream(setup, setup.data)
    return Assess(setup, LearnAlone(pooled, None, _architecture(settings.vae, setup), settings.vae.schedule))


def _streams(setup: Setup) -> list[Setup]:
    return [_stream(setup, data) for data in setup.data.domains]


def _stream(setup: Setup, data: Dataset) -> Setup:
    """All of its images, as they are: random flips would make a domain and its mirror one."""
    data = data.model_copy(update={"flips": False})
    return setup.but(data=data, rows=data.train + data.unlabelled, labelled=0, cuda_graphs=True)


def _architecture(vae: VaeSettings, setup: Setup) -> Architecture:
    if min(setup.data.shape[:2]) < WINDOW:
        raise InputError(f"Images of {dimensions(setup.data.shape)} are too small for SSIM. Set dataset.size=8x8.")
    return Architecture(image=setup.data.shape, width=vae.width, latent=vae.latent)


_method = partial(
    Method, LifelongSettings, metric=reconstruction_metric, deployment="trainables.lifelong.deployment:deploy"
)
LKD = _method(lkd)
LGM = _method(in_turn(LearnLgm))
LTS = _method(lts)
BE_STU = _method(in_turn(LearnEnsemble))
LIMIX_STU = _method(limix_stu)
FINETUNED_VAE = _method(in_turn(LearnAlone), control=True)
POOLED_VAE = _method(pooled_vae, control=True)
