"""Torch's fused Adam kernel, without ``torch.optim.Adam``, which imports the compiler: a second per worker."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from trainables.settings import Schedule
from trainables.stage import Tensors


class Adam:
    def __init__(self, network: nn.Module, schedule: Schedule, device: torch.device) -> None:
        self._schedule = schedule
        self._learnt = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.rate = torch.zeros((), device=device)
        """On the device, so that a recorded step follows it."""
        # The kernel walks raw memory, so a moment must be laid out as its parameter is.
        self._held = [(torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=device)) for p in self._learnt]
        self.state: Tensors = {
            f"{index}.{name}": tensor
            for index, held in enumerate(self._held)
            for name, tensor in zip(("mean", "square", "step"), held, strict=True)
        }

    def restore(self, state: Tensors) -> None:
        for name, tensor in self.state.items():
            tensor.copy_(state[name])

    def step(self, loss: Tensor) -> None:
        """Parameters that the loss does not reach stay as they are."""
        for parameter in self._learnt:
            parameter.grad = None
        loss.backward()
        reached = [(p, p.grad, *held) for p, held in zip(self._learnt, self._held, strict=True) if p.grad is not None]
        parameters, gradients, means, squares, steps = map(list, zip(*reached, strict=True))
        with torch.no_grad():
            adam(
                *(parameters, gradients, means, squares, [], steps),
                fused=True,
                lr=self.rate,
                beta1=self._schedule.beta1,
                beta2=self._schedule.beta2,
                weight_decay=self._schedule.weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
