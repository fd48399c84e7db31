"""A lifelong student in parts, with the teacher's samplers and each domain's figures on the test split."""

from torch import nn

from trainables.batches import Signals
from trainables.deployment import Deployment
from trainables.job import Job
from trainables.lifelong.networks import Vae
from trainables.lifelong.quality import losses, qualities
from trainables.lifelong.sequence import Assess, by_domain, summary


def deploy(job: Job, student: Vae, test: Signals) -> Deployment:
    assert isinstance(job.stage, Assess)
    last = job.stage.last
    earlier = [[{"sl": loss} for loss in losses(job, step.student(job), test)] for step in last.sequence[:-1]]
    final = qualities(job, student, test)
    sizes = {name: value for name, value in last.sizes(job).items() if name != "experts_size"}
    networks: dict[str, tuple[nn.Module, tuple[int, ...]]] = {
        "encoder": (student.encoder, job.setup.data.shape),
        "decoder": (student.decoder, (student.inputs,)),
    }
    networks |= {name: (network, (last.architecture.latent,)) for name, network in last.samplers(job).items()}
    figures = summary([*earlier, final]) | sizes | by_domain(final)
    return Deployment(figures, networks)
