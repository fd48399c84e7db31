"""The VAE that the student and each expert are. All parts take and give channels-last images in [0, 1]."""

import math
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor, nn

from trainables.frozen import Frozen
from trainables.loop import size

Gaussian = tuple[Tensor, Tensor]
"""Means and log variances."""
_LOG_VARIANCE = 20.0
"""Past this an image from an unseen domain could overflow the variance."""


class Architecture(Frozen):
    image: tuple[int, ...]
    width: float
    latent: int

    def scaled(self, width: int) -> int:
        return max(4, round(width * self.width))

    def features(self) -> nn.Sequential:
        """Four 3×3 convolutions of stride 2, then a dense layer."""
        height, width, channels = self.image
        widths = [channels, *(self.scaled(64 * 2**block) for block in range(4))]
        layers: list[nn.Module] = [_Centre(), _Permute(0, 3, 1, 2)]
        for source, target in pairwise(widths):
            layers += [nn.Conv2d(source, target, 3, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
        flat = widths[-1] * math.ceil(height / 16) * math.ceil(width / 16)
        dense = [nn.Linear(flat, self.scaled(1024)), nn.LeakyReLU(0.2, inplace=True)]
        return _started(nn.Sequential(*layers, _Permute(0, 2, 3, 1), nn.Flatten(), *dense))

    def decoder(self, inputs: int) -> nn.Sequential:
        """A dense layer to a quarter of each side, then two transposed convolutions."""
        height, width, channels = self.image
        grid = (math.ceil(height / 4), math.ceil(width / 4), self.scaled(256))
        hidden = [
            *(nn.Linear(inputs, math.prod(grid)), nn.LeakyReLU(0.2, inplace=True)),
            *(nn.Unflatten(1, grid), _Permute(0, 3, 1, 2)),
            *(nn.ConvTranspose2d(grid[2], self.scaled(128), 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)),
        ]
        last = _Enlarge(self.scaled(128), channels)
        # Torch starts this layer far too large, and Adam would remember the first gradients for most of a short run.
        nn.init.normal_(last.weight, std=0.01)
        nn.init.zeros_(last.get_parameter("bias"))
        return nn.Sequential(*_started(nn.Sequential(*hidden)), last, _Image(height, width))


class Encoder(nn.Module):
    """Images to what the decoder takes. The head has ``further`` outputs for a subclass."""

    def __init__(self, architecture: Architecture, further: int = 0) -> None:
        super().__init__()
        self.latent, self.features = architecture.latent, architecture.features()
        self.head = nn.Linear(architecture.scaled(1024), 2 * self.latent + further)
        # Narrow posteriors at first let the decoder learn to read them before the noise drowns them.
        nn.init.constant_(self.head.bias[self.latent : 2 * self.latent], -4)

    def forward(self, images: Tensor) -> Tensor:
        return self.outputs(images)[0][0]

    def outputs(self, images: Tensor) -> tuple[Gaussian, Tensor]:
        outputs = self.head(self.features(images)).float()
        mean, log_variance, further = outputs.tensor_split([self.latent, 2 * self.latent], 1)
        return (mean, log_variance.clamp(-_LOG_VARIANCE, _LOG_VARIANCE)), further


class Vae(nn.Module):
    def __init__(self, architecture: Architecture, encoder: Encoder | None = None, inputs: int | None = None) -> None:
        super().__init__()
        self.inputs = inputs or architecture.latent
        self.encoder, self.decoder = encoder or Encoder(architecture), architecture.decoder(self.inputs)

    def forward(self, images: Tensor) -> Tensor:
        """The reconstruction from the posterior's mean."""
        return self.decoder(self.encoder(images))

    def posterior(self, images: Tensor) -> Gaussian:
        return self.encoder.outputs(images)[0]

    def prior(self, count: int) -> Tensor:
        return torch.randn(count, self.encoder.latent, device=self.encoder.head.weight.device)

    def sample(self, count: int) -> Tensor:
        with torch.no_grad():
            return self.decoder(self.prior(count)).clamp(0, 1)


class Mixture(nn.ModuleList):
    """The experts as one network: each image is reconstructed by the one that does it best."""

    def forward(self, images: Tensor) -> Tensor:
        tries = torch.stack([expert(images) for expert in self])
        best = (tries - images).square().flatten(2).sum(2).argmin(0)
        return tries[best, torch.arange(images.shape[0], device=images.device)]


@cache
def vae_size(architecture: Architecture) -> int:
    with torch.device("meta"):
        return size(Vae(architecture))


def _started(network: nn.Sequential) -> nn.Sequential:
    # With no batch norm, torch's default start shrinks the signal at every layer, and the posterior collapses.
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, 0.2)
    return network


class _Enlarge(nn.Conv2d):
    """A 4×4 transposed convolution of stride 2, as one 2×2 kernel for each of its four phases.

    With few outputs, this is up to three times as fast.
    """

    def __init__(self, source: int, target: int) -> None:
        super().__init__(source, 4 * target, 2, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.pixel_shuffle(super().forward(features), 2)[:, :, 1:-1, 1:-1]


class _Centre(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return 2 * images - 1


class _Permute(nn.Module):
    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, values: Tensor) -> Tensor:
        return values.permute(self.order)


class _Image(nn.Module):
    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, values: Tensor) -> Tensor:
        images = values[:, :, : self.height, : self.width].permute(0, 2, 3, 1).float() + 0.5
        # A sigmoid would saturate on plain backgrounds, and a short training would not get out of that.
        return images if self.training else images.clamp(0, 1)
