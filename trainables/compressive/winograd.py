"""A 3×3 convolution by Winograd's method, with as few as a quarter of the multiplications.

Each tile of an image and each kernel is a polynomial. Both are evaluated at a few points, multiplied there, and
interpolated back. All three steps are matrix products, so autograd's gradients are as cheap.
"""

import math
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

_POINTS = (0, 1, -1, 2, -0.5)
"""With these and infinity, float32 results are within about 2e-5 standard deviations of the usual ones."""
_MOST_NUMBERS = 2**23
"""Of an input. Its tiles are kept for the backward pass, and take more than twice its memory."""


class Winograd(nn.Conv2d):
    """A padded 3×3 convolution. Out of training it is torch's own, so scores and exports do not depend on the tiles."""

    tiled_always = False

    def __init__(self, source: int, target: int) -> None:
        super().__init__(source, target, 3, padding=1, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        if (self.training or self.tiled_always) and self._gains(images):
            return tiled(images, self.weight, self.bias)
        return super().forward(images)

    def _gains(self, images: Tensor) -> bool:
        # bfloat16 is too coarse for it, and the gain was measured only with AVX2.
        if not images.is_cpu or torch.is_autocast_enabled("cpu") or torch.backends.cpu.get_cpu_capability() != "AVX2":
            return False
        count, source, height, width = images.shape
        # Narrow layers and few pixels do not repay the transforms.
        wide = min(source, self.out_channels) >= 32 and source * self.out_channels >= 32 * 96
        return wide and min(height, width) >= 5 and count * height * width >= 1024 and images.numel() <= _MOST_NUMBERS


def tiled(images: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    count, source, height, width = images.shape
    side = min(3, 4, key=lambda side: math.ceil(height / side) * math.ceil(width / side) * (side + 2) ** 2)
    down, across = math.ceil(height / side), math.ceil(width / side)
    of_tiles, of_kernels, back = (matrix.to(weight.dtype) for matrix in _transforms(side))
    points = len(of_tiles)

    padded = functional.pad(images.movedim(1, -1), (0, 0, 1, across * side + 1 - width, 1, down * side + 1 - height))
    places = torch.arange(padded.numel() // source).view(padded.shape[:3])
    places = places.unfold(1, side + 2, side).unfold(2, side + 2, side).permute(3, 4, 0, 1, 2).flatten()
    tiles = of_tiles @ padded.flatten(0, 2).index_select(0, places).view(points, -1)
    kernels = of_kernels @ weight.permute(2, 3, 0, 1).reshape(9, -1)
    products = tiles.view(points, -1, source) @ kernels.view(points, -1, source).mT
    outputs = (back @ products.flatten(1)).view(side, side, count, down, across, -1).permute(2, 3, 0, 4, 1, 5)
    outputs = outputs.reshape(count, down * side, across * side, -1)[:, :height, :width].contiguous()
    return (outputs if bias is None else outputs.add_(bias)).movedim(-1, 1)


@cache
def _transforms(side: int) -> list[Tensor]:
    """From a flattened tile to the points, from a kernel to the points, and from the points to the outputs."""
    points = torch.tensor(_POINTS[: side + 1], dtype=torch.float64)
    tile, kernel, output = (
        torch.cat([torch.vander(points, terms, increasing=True), torch.eye(terms)[-1:]])
        for terms in (side + 2, 3, side)
    )
    return [torch.kron(line.contiguous(), line.contiguous()) for line in (tile.inverse().T, kernel, output.T)]
