"""The paper's networks, for signals with one, two or three sides. All take and give channels-last tensors."""

import math
from collections import OrderedDict
from functools import partial

import torch
from torch import Tensor, nn

from trainables.code import load
from trainables.compressive.layers import Doubling, Halving
from trainables.compressive.measurement import Shape
from trainables.compressive.multilinear import Multilinear, resampling
from trainables.compressive.winograd import Winograd
from trainables.frozen import Frozen
from trainables.tasks import Regression, Task

_SMALL = 32
"""Signals up to this many pixels a side count as small."""
_CHEAPER = {(2, 5, 2): Halving, (2, 3, 1): Winograd}
"""By sides, kernel and stride."""


class TaskNetwork(Frozen):
    """N: AllCNN at some width, or the user's own."""

    signal: Shape
    outputs: int
    width: float = 1
    strided: bool = False
    custom: str | None = None

    def build(self, task: Task) -> nn.Module:
        network = self.bare()
        return nn.Sequential(_MoveChannels(-1, 1), network, *([_Rescale(task)] if isinstance(task, Regression) else []))

    def bare(self) -> nn.Module:
        """The network itself, on channels-first batches."""
        *sides, channels = self.signal
        if self.custom:
            return load(self.custom)((channels, *sides), self.outputs)  # type: ignore[operator]
        layers = _Layers(len(sides), channels, self.width)
        if min(sides) > _SMALL or (self.strided and min(sides) > _SMALL / 2):
            # This layer is narrow already, so it shrinks less than the others.
            layers.convolve(16 / min(1, 2 * self.width), kernel=5, stride=2)
        else:
            layers.convolve(36)
        for stage_width, repeats in ((96, 1), (192, 2)):
            for _ in range(repeats):
                layers.convolve(stage_width)
            layers.convolve(stage_width, stride=2)
            layers.append(nn.Dropout(0.2))
        layers.convolve(192)
        layers.convolve(192, kernel=1)
        return nn.Sequential(*layers, _Head(layers.channels, self.outputs))


class Codec(Frozen):
    """The shapes of the teacher's encoder E_P, and of the decoder that teacher (D_P) and student (D) both have."""

    signal: Shape
    measurement: Shape
    capacity: str
    width: float
    encoder_width: float

    def sensor(self) -> Multilinear:
        """E, starting as a resize of the signal with a random mix of its channels."""
        sensor = Multilinear(self.signal, self.measurement)
        sensor.assign([*map(resampling, self.signal[:-1], self.measurement), sensor.factors[-1]])
        return sensor

    def encoder(self) -> nn.Module:
        *sides, channels = self.signal
        layers = _Layers(len(sides), channels, self.width * self.encoder_width)
        for block in range(min(self._blocks)):
            for _ in range(self._depth):
                layers.convolve(32 * 2**block)
            window = [min(2, side) for side in sides]
            layers.append(getattr(nn, f"MaxPool{len(sides)}d")(window))
            sides = [side // step for side, step in zip(sides, window, strict=True)]
        if self._has_further_block:
            for _ in range(self._depth):
                layers.convolve(64)
        return layers.projected(sides, self.measurement)

    def decoder(self) -> nn.Module:
        *sides, channels = self.measurement
        layers = _Layers(len(sides), channels, self.width)
        for block in range(max(self._blocks)):
            for _ in range(self._depth):
                layers.convolve(256 / 2**block)
            layers.enlarge(128 / 2**block)
            sides = [2 * side for side in sides]
        if self._has_further_block and max(self._blocks) == 1:
            for _ in range(self._depth):
                layers.convolve(128)
        return layers.projected(sides, self.signal)

    @property
    def _blocks(self) -> list[int]:
        """⌊log₂⌊signal / measurement⌋⌋ for each side, at least 1, and at most 2 for small signals."""
        most = 2 if max(self.signal[:-1]) <= _SMALL else math.inf
        ratios = (side // kept for side, kept in zip(self.signal[:-1], self.measurement, strict=False))
        return [int(min(most, max(1, ratio.bit_length() - 1))) for ratio in ratios]

    @property
    def _depth(self) -> int:
        return 4 if (self.capacity == "Pstar") == (min(self._blocks) > 1) else 3

    @property
    def _has_further_block(self) -> bool:
        return self.capacity == "Pstar" and min(self._blocks) == 1


def chain(**parts: nn.Module) -> nn.Sequential:
    """Some of ``sensing``, ``synthesis`` and ``task``, in order. Their names prefix the stored weights."""
    return nn.Sequential(OrderedDict(parts))


class _Layers(list[nn.Module]):
    """A stack of convolutions that keeps count of its channels. Widths are given as in the paper."""

    def __init__(self, sides: int, channels: int, scale: float) -> None:
        self.sides, self.channels, self.scale = sides, channels, scale

    def convolve(self, width: float, kernel: int = 3, stride: int = 1) -> None:
        source = self._widen(width)
        # Batch norm would cancel a bias.
        usual = partial(
            getattr(nn, f"Conv{self.sides}d"), kernel_size=kernel, stride=stride, padding=kernel // 2, bias=False
        )
        self.append(_CHEAPER.get((self.sides, kernel, stride), usual)(source, self.channels))
        self.extend([getattr(nn, f"BatchNorm{self.sides}d")(self.channels), nn.ReLU(inplace=True)])

    def enlarge(self, width: float) -> None:
        source = self._widen(width)
        usual = partial(getattr(nn, f"ConvTranspose{self.sides}d"), kernel_size=2, stride=2)
        self.append((Doubling if self.sides == 2 else usual)(source, self.channels))

    def projected(self, sides: list[int], target: Shape) -> nn.Sequential:
        projection = Multilinear((*sides, self.channels), target)
        # From a random projection a short L1 training collapses to the median signal; from a resize it does not.
        projection.assign([*map(resampling, sides, target), projection.factors[-1]])
        return nn.Sequential(_MoveChannels(-1, 1), *self, _MoveChannels(1, -1), projection)

    def _widen(self, width: float) -> int:
        source, self.channels = self.channels, max(4, 2 * round(width * self.scale / 2))
        return source


class _MoveChannels(nn.Module):
    """A view, not a copy: the memory stays channels-last, which convolutions prefer."""

    def __init__(self, source: int, target: int) -> None:
        super().__init__()
        self.source, self.target = source, target

    def forward(self, signals: Tensor) -> Tensor:
        return signals.movedim(self.source, self.target)


class _Head(nn.Linear):
    """The last 1×1 convolution and the global average. Both are linear, so averaging first gives the same for less."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.movedim(1, -1).flatten(1, -2).mean(1))


class _Rescale(nn.Module):
    """From standard deviations to the targets' own units."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, task: Regression) -> None:
        super().__init__()
        self.register_buffer("mean", task.mean.clone())
        self.register_buffer("deviation", task.deviation.clone())

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.addcmul(self.mean, outputs.float(), self.deviation)
