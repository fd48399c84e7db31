"""Classification and regression: the inference loss L_I, the distillation loss L_D and the score."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from trainables.stage import Setup


class Classification:
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(outputs.float(), targets)

    def distillation(self, student: Tensor, teacher: Tensor) -> Tensor:
        """KL(s‖t) + KL(t‖s) = Σ (s − t)(log s − log t), from logits, with no temperature."""
        log_s, log_t = student.float().log_softmax(1), teacher.float().log_softmax(1)
        return ((log_s.exp() - log_t.exp()) * (log_s - log_t)).sum(1).mean()

    def score(self, outputs: Tensor, targets: Tensor) -> float:
        """Accuracy, as a fraction."""
        return int((outputs.argmax(1) == targets).sum()) / len(targets) if outputs.isfinite().all() else math.nan


@dataclass(frozen=True)
class Regression:
    """Errors are measured in standard deviations of the targets, so that one learning rate suits any unit."""

    mean: Tensor
    deviation: Tensor
    squared: bool

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        error = (outputs.float() - targets.float()) / self.deviation
        return (error.square() if self.squared else error.abs()).mean()

    distillation = loss

    def score(self, outputs: Tensor, targets: Tensor) -> float:
        """The root of the mean squared error, in the targets' own units."""
        return float((outputs.double() - targets).square().mean().sqrt())


Task = Classification | Regression


def task_for(setup: Setup, targets: Tensor) -> Task:
    if setup.data.classes:
        return Classification()
    deviation = targets.std(0)
    return Regression(targets.mean(0), torch.where(deviation > 0, deviation, 1), setup.error == "squared")
