"""The teacher that labels its own data (Algorithm 2, lines 14 to 21)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.batches import Batch
from trainables.compressive.teacher import TrainTeacher, started
from trainables.job import Job
from trainables.loop import fit, part, prefixed, size
from trainables.stage import Output, Training

UNLABELLED = -1


def enlarged(labels: Tensor, logits: Tensor, confidence: float) -> Tensor:
    """Eq. 9: give each unlabelled row that is predicted with probability ≥ ρ that label. Others keep theirs."""
    probability, predicted = logits.double().softmax(1).max(1)
    return torch.where((labels == UNLABELLED) & (probability >= confidence), predicted, labels)


@dataclass(frozen=True)
class SelfLabelTeacher(TrainTeacher):
    """Rounds of T epochs, each a whole ``schedule``. The best validation epoch of all rounds is kept."""

    confidence: float
    rounds: int

    @property
    def epochs(self) -> int:
        return self.rounds * self.schedule.epochs

    @property
    def work(self) -> float:
        # Later rounds also train on the rows that were accepted, typically most of them.
        setup = self.setup
        sizes = setup.labelled, round(setup.labelled + 0.8 * (setup.rows - setup.labelled))
        first, later = (rows * setup.passes(rows, self.schedule.batch) for rows in sizes)
        return self.schedule.epochs * (1 + (self.rounds - 1) * later / first)

    def train(self, job: Job) -> Training:
        network = started(job, self.untrained(job), self.classifier, self.autoencoder)
        unlabelled = torch.full((self.setup.rows - self.setup.labelled,), UNLABELLED, device=job.device)
        labels = job.state.get("labels", torch.cat([job.train.targets, unlabelled])).to(job.device)
        if between_rounds := part("network", job.state):
            network.load_state_dict(between_rounds)

        def loss(batch: Batch) -> Tensor:
            return job.task.loss(network(batch.signals), labels[batch.rows])

        while len(job.curve) < self.epochs and (not job.curve or job.curve[-1].get("accepted") != 0):
            first = len(job.curve) - len(job.curve) % self.schedule.epochs
            rows = (labels != UNLABELLED).nonzero()[:, 0]
            score = yield from fit(job, network, self.schedule, loss, rows=rows, first_epoch=first)
            if all(score >= past["score"] for past in job.curve):
                job.state |= prefixed("kept", {name: value.clone() for name, value in network.state_dict().items()})
            job.state["labels"] = labels = enlarged(labels, job.predict(network, job.train), self.confidence)
            job.curve[-1]["accepted"] = int((labels != UNLABELLED).sum()) - len(rows)
            yield from job.pause(lambda: prefixed("network", network.state_dict()))

        score = max(past["score"] for past in job.curve)
        return Output(part("kept", job.state), {"score": score, "size": size(network)} | self._tally(job, labels))

    def _tally(self, job: Job, labels: Tensor) -> dict[str, float]:
        given, hidden = labels[self.setup.labelled :], job.hidden_labels()
        tally: dict[str, float] = {"accepted": int((given != UNLABELLED).sum())}
        if judged := int((given[: len(hidden)] != UNLABELLED).sum()):
            tally["label_accuracy"] = int((given[: len(hidden)] == hidden).sum()) / judged
        return tally
