"""A training step as a CUDA graph: one launch in place of hundreds, which is what bounds small batches."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP = 3
"""Steps that run as usual first, since libraries choose kernels and allocate on first use."""


class Replayed:
    """``step`` takes a batch's rows, and must neither wait for the GPU nor draw random numbers on the CPU."""

    def __init__(self, step: Callable[[Tensor], None]) -> None:
        self._step, self._calls = step, Counter[int]()
        self._recorded: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._aside = torch.cuda.Stream()

    def __call__(self, rows: Tensor) -> None:
        size = len(rows)
        self._calls[size] += 1
        if self._calls[size] <= _WARM_UP:
            self._aside.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._aside):
                self._step(rows)
            torch.cuda.current_stream().wait_stream(self._aside)
            return
        if size not in self._recorded:
            self._recorded[size] = graph, slot = torch.cuda.CUDAGraph(), rows.clone()
            with torch.cuda.graph(graph, stream=self._aside):  # Recording runs nothing.
                self._step(slot)
        graph, slot = self._recorded[size]
        slot.copy_(rows)
        graph.replay()
