"""MCLwP as a competent plain PyTorch script, on the product's networks, data, augmentation and schedules.

The data stays on the device. It runs in float32 and channels first, with torch's default Adam, and the frozen teacher
runs in every step. On a GPU cuDNN may use TF32 and picks its fastest kernels. Each stage is a generator of validation
scores, one for each epoch.
"""

import copy
from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainables.batches import Signals
from trainables.compressive.layers import Doubling, Halving
from trainables.compressive.student import Distil
from trainables.compressive.winograd import Winograd
from trainables.data.dataset import Split
from trainables.loop import rate_at
from trainables.settings import Schedule
from trainables.tasks import Classification

UPSTREAM = ("classifier", "autoencoder", "teacher", "sensing", "synthesis")


class Plain:
    """``last`` serves only to describe a candidate's networks and schedules."""

    def __init__(self, last: Distil, splits: Mapping[str, Split], device: str = "cpu") -> None:
        self.shift, self.passes, self.device = last.setup.shift, last.setup.passes, device
        self.schedules = {stage.kind: getattr(stage, "schedule", None) for stage in last.lineage.values()}
        self.train, self.validation = (
            Signals.of(last.setup.data, splits[name], torch.device(device)) for name in ("train", "validation")
        )
        torch.manual_seed(last.setup.seed)
        codec, task = last.teacher.autoencoder.codec, last.teacher.classifier.network.build(Classification())
        self.task, self.encoder, self.decoder, self.sensor = (
            as_usual(network).to(device) for network in (task, codec.encoder(), codec.decoder(), codec.sensor())
        )

    def classifier(self) -> Iterator[float]:
        return self._classify("classifier", self.task)

    def autoencoder(self) -> Iterator[float]:
        return self._imitate("autoencoder", nn.Sequential(self.encoder, self.decoder), nn.Identity())

    def teacher(self) -> Iterator[float]:
        return self._classify("teacher", nn.Sequential(self.encoder, self.decoder, self.task))

    def sensing(self) -> Iterator[float]:
        return self._imitate("sensing", self.sensor, self.encoder)

    def synthesis(self) -> Iterator[float]:
        self.transferred = nn.Sequential(self.sensor, copy.deepcopy(self.decoder))
        return self._imitate("synthesis", self.transferred, nn.Sequential(self.encoder, self.decoder))

    def distil(self, weight: float = 1) -> Iterator[float]:
        student = copy.deepcopy(nn.Sequential(self.transferred, self.task))
        teacher = nn.Sequential(self.encoder, self.decoder, self.task).eval()

        def taught(signals: Tensor, outputs: Tensor) -> Tensor:
            with torch.no_grad():
                expected = teacher(signals)
            return weight * Classification().distillation(outputs, expected)

        return self._classify("distil", student, taught if weight else None)

    def upstream(self, first: int = 0) -> None:
        for kind in UPSTREAM[first:]:
            list(getattr(self, kind)())

    def _classify(self, kind: str, network: nn.Module, more: Callable | None = None) -> Iterator[float]:
        def loss(signals: Tensor, rows: Tensor) -> Tensor:
            outputs = network(signals)
            value = functional.cross_entropy(outputs, self.train.targets[rows])
            return value + more(signals, outputs) if more else value

        def score() -> float:
            return Classification().score(self._outputs(network), self.validation.targets)

        return self._fit(network, self.schedules[kind], loss, score)

    def _imitate(self, kind: str, network: nn.Module, model: nn.Module) -> Iterator[float]:
        expected = self._outputs(model)

        def loss(signals: Tensor, rows: Tensor) -> Tensor:
            with torch.no_grad():
                targets = model(signals)
            return functional.l1_loss(network(signals), targets)

        def score() -> float:
            return -float(functional.l1_loss(self._outputs(network), expected))

        return self._fit(network, self.schedules[kind], loss, score)

    def _outputs(self, network: nn.Module) -> Tensor:
        network.eval()
        with torch.no_grad():
            return torch.cat([network(batch.signals) for batch in self.validation.plain()])

    def _fit(self, network: nn.Module, schedule: Schedule, loss: Callable, score: Callable) -> Iterator[float]:
        optimiser = torch.optim.Adam(network.parameters(), weight_decay=schedule.weight_decay)
        limited = [weight for weight in network.parameters() if weight.ndim > 1 and schedule.max_norm]
        batches, passes = max(1, len(self.train) // schedule.batch), self.passes(len(self.train), schedule.batch)
        steps, best, kept = batches * passes, -float("inf"), {}
        for epoch in range(schedule.epochs):
            views = self.train.augmented(self.shift, torch.default_generator)
            network.train()
            with torch.backends.cudnn.flags(enabled=True, benchmark=True):
                orders = [torch.randperm(len(self.train)).to(self.device) for _ in range(passes)]
                for step, rows in enumerate(batch for order in orders for batch in order.tensor_split(batches)):
                    optimiser.param_groups[0]["lr"] = rate_at(
                        schedule, (epoch + (step + 0.5) / steps) / schedule.epochs
                    )
                    optimiser.zero_grad()
                    loss(views[rows], rows).backward()
                    optimiser.step()
                    for weight in limited:
                        weight.data.renorm_(2, 0, schedule.max_norm)
            if (now := score()) >= best:
                best, kept = now, copy.deepcopy(network.state_dict())
            yield now
        network.load_state_dict(kept)


def as_usual(network: nn.Module) -> nn.Module:
    """With torch's own layers, and in torch's own layout, which takes one small copy before the first convolution."""
    for module in network.modules():
        if isinstance(module, Doubling | Halving | Winograd):
            module.__class__ = type(module).__base__
    for first in [module for module in network.modules() if isinstance(module, nn.Conv2d)][:1]:
        first.register_forward_pre_hook(lambda _, given: given[0].clone(memory_format=torch.contiguous_format))
    return network
