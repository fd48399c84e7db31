"""Scoring a trained pair on the test split, which nothing else opens."""

from dataclasses import dataclass

from torch import nn

from trainables.batches import Signals
from trainables.code import load
from trainables.data.dataset import Split
from trainables.deployment import Deployment
from trainables.job import Job
from trainables.method import Method


@dataclass(frozen=True)
class Evaluated:
    validation: float
    networks: dict[str, nn.Module]
    scores: dict[str, float]
    """Each network's score on the test split."""
    deployment: Deployment


def evaluate(job: Job, method: Method, split: Split) -> Evaluated:
    # The exported model computes in float32, and these are to be its scores.
    job.setup = job.setup.but(precision="float32")
    test = Signals.of(job.setup.data, split, job.device)
    networks = job.stage.networks(job)
    scores = {name: job.stage.score(job, network, test) for name, network in networks.items()}
    deploy = load(method.deployment) if method.deployment else None
    deployment = deploy(job, networks["student"], test) if callable(deploy) else Deployment()
    return Evaluated(job.metrics(job.stage)["score"], networks, scores, deployment)
