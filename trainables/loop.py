"""The one training loop."""

import math
from collections.abc import Callable, Generator

import torch
from torch import Tensor, nn

from trainables.adam import Adam
from trainables.batches import Batch
from trainables.errors import DivergedError
from trainables.graphs import Replayed
from trainables.job import Job
from trainables.metric import task_metric
from trainables.settings import Schedule
from trainables.stage import Tensors

_DROPS: dict[str, tuple[float, ...]] = {"none": (), "steps": (1 / 2, 3 / 4), "early_steps": (2 / 13, 9 / 13)}
_WARM_UP = 0.2
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def fit(
    job: Job,
    network: nn.Module,
    schedule: Schedule,
    *losses: Callable[[Batch], Tensor],
    error: Callable[[], float] | None = None,
    rows: Tensor | None = None,
    first_epoch: int = 0,
    keep_last: bool = False,
    before_epoch: Callable[[int], None] = lambda epoch: None,
) -> Generator[None, None, float]:
    """Train, leave the best epoch's weights in ``network`` (or the last), and return that epoch's validation score.

    Each batch gives one step on each of the ``losses`` in turn.
    The score is the task's, unless ``error`` gives a number to minimise. ``rows`` limits training to some rows.
    A stage that calls this several times numbers its epochs on from ``first_epoch``.
    With ``setup.cuda_graphs`` the losses are recorded once, so ``before_epoch`` must change what they read in place.
    """
    rows = torch.arange(len(job.train), device=job.device) if rows is None else rows
    # The remainder is spread over the batches, so batch norm never meets a lone signal.
    batches, passes = max(1, len(rows) // schedule.batch), job.passes(len(rows), schedule.batch)
    steps = batches * passes
    optimiser = Adam(network, schedule, job.device)
    limited = _units(network) if schedule.max_norm else []
    # With few steps to an epoch, the usual momentum would validate on the statistics of long-gone weights.
    momenta = {norm: norm.momentum for norm in network.modules() if isinstance(norm, BATCH_NORMS) and norm.momentum}
    for norm, momentum in momenta.items():
        norm.momentum = max(momentum, 1 - 0.1 ** (1 / steps))
    sign = -1 if error else task_metric(job.setup.data).sign
    best: Tensors = {}
    views, total = job.augmented(first_epoch), torch.zeros((), device=job.device)

    def state() -> Tensors:
        return prefixed("network", network.state_dict()) | prefixed("best", best) | prefixed("adam", optimiser.state)

    def learn(chosen: Tensor) -> None:
        batch = Batch(views[chosen], chosen)
        for loss in losses:
            with job.autocast():
                value = loss(batch)
            optimiser.step(value)
            total.add_(value.detach())
        for weight, unit in limited:
            weight.data.renorm_(2, unit, schedule.max_norm)

    take = Replayed(learn) if job.setup.cuda_graphs and job.device.type == "cuda" else learn
    if len(job.curve) > first_epoch:
        best = part("best", job.state)
        network.load_state_dict(part("network", job.state))
        optimiser.restore(part("adam", job.state))

    for epoch in range(len(job.curve), first_epoch + schedule.epochs):
        before_epoch(epoch)
        views.become(job.augmented(epoch))
        total.zero_()
        # Seeding each epoch afresh means that a checkpoint needs no random state.
        torch.manual_seed(job.seed("epoch", epoch))
        network.train()
        orders = [rows[torch.randperm(len(rows)).to(job.device)] for _ in range(passes)]
        for step, chosen in enumerate(batch for order in orders for batch in order.tensor_split(batches)):
            done = (epoch - first_epoch + (step + 0.5) / steps) / schedule.epochs
            optimiser.rate.fill_(rate_at(schedule, done))
            take(chosen)

        network.eval()
        mean, score = float(total) / steps, error() if error else job.score(network)
        if not math.isfinite(mean + score):
            raise DivergedError(f"{job.stage.kind} diverged in epoch {epoch + 1}. Lower its rate or its loss weights.")
        if not keep_last and all(sign * score >= sign * past["score"] for past in job.curve[first_epoch:]):
            best = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        job.curve.append({"loss": mean, "score": score})
        # The last epoch does not pause: there is nothing left to save by stopping, and the output is due.
        if epoch + 1 < first_epoch + schedule.epochs:
            yield from job.pause(state)

    for norm, momentum in momenta.items():
        norm.momentum = momentum
    if keep_last:
        return job.curve[-1]["score"]
    network.load_state_dict(best)
    return sign * max(sign * past["score"] for past in job.curve[first_epoch:])


def rate_at(schedule: Schedule, done: float) -> float:
    """The learning rate when a share ``done`` of the steps has passed."""
    if schedule.decay == "one_cycle":
        return schedule.rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
    return schedule.rate * 0.1 ** sum(done >= drop for drop in _DROPS[schedule.decay])


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def part(prefix: str, tensors: Tensors) -> Tensors:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}


def size(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def _units(network: nn.Module) -> list[tuple[Tensor, int]]:
    """Each learnt weight, with the dimension that counts its output units."""
    return [
        (weight, int(isinstance(module, _TRANSPOSED)))
        for module in network.modules()
        for weight in module.parameters(recurse=False)
        if weight.requires_grad and weight.ndim > 1
    ]
