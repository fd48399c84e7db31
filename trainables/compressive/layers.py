"""Torch's layers, with the same weights and results, computed in a cheaper way."""

import copy
import math

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from trainables.compressive.winograd import Winograd
from trainables.loop import BATCH_NORMS


class Doubling(nn.ConvTranspose2d):
    """A 2×2 transposed convolution of stride 2. Its windows do not overlap, so it is one matrix product."""

    def __init__(self, source: int, target: int) -> None:
        super().__init__(source, target, 2, 2)

    def forward(self, features: Tensor, output_size: list[int] | None = None) -> Tensor:
        weight, bias = self.weight.permute(2, 3, 1, 0).flatten(0, 2), self.get_parameter("bias").repeat(4)
        windows = functional.linear(features.movedim(1, -1), weight, bias).unflatten(-1, (2, 2, -1))
        return windows.transpose(2, 3).flatten(3, 4).flatten(1, 2).movedim(-1, 1)


class Halving(nn.Conv2d):
    """A 5×5 convolution of stride 2. On a CPU it trains faster as a 3×3 one on the image's four phases."""

    def __init__(self, source: int, target: int) -> None:
        super().__init__(source, target, 5, 2, 2, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        if not (self.training and images.is_cpu and images.requires_grad) or math.gcd(2, *images.shape[2:]) == 1:
            return super().forward(images)
        return functional.conv2d(_phases(images), _phases(functional.pad(self.weight, (0, 1, 0, 1))), padding=1)


def folded(network: nn.Module) -> nn.Module:
    """A copy of a frozen network in which each convolution does the work of the batch norm after it."""
    network = copy.deepcopy(network).eval()
    convolutions = (nn.Conv1d, nn.Conv2d, nn.Conv3d, Halving, Winograd)
    for layers in [module for module in network.modules() if type(module) is nn.Sequential]:
        for index, (layer, norm) in enumerate(zip(list(layers), list(layers)[1:], strict=False)):
            if type(layer) in convolutions and type(norm) in BATCH_NORMS and norm.track_running_stats:
                layers[index], layers[index + 1] = fuse_conv_bn_eval(layer, norm), nn.Identity()  # type: ignore[type-var, arg-type]
    for module in network.modules():
        if isinstance(module, Winograd):
            module.tiled_always = True
    return network


def _phases(images: Tensor) -> Tensor:
    """Each 2×2 window as channels, laid out channels last."""
    windows = images.movedim(1, -1).unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
    return windows.transpose(2, 3).flatten(3).movedim(-1, 1)
