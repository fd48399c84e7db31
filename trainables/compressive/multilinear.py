"""The multilinear operator Z = Y ×₁ Φ₁ … ×ₖ Φₖ (Eq. 2), and its start from the data."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


class Multilinear(nn.Module):
    """Maps (batch, *source) to (batch, *target) with one matrix per mode. It is strictly linear: there is no bias."""

    def __init__(self, source: Sequence[int], target: Sequence[int]) -> None:
        super().__init__()
        self.factors = nn.ParameterList(
            nn.init.orthogonal_(torch.empty(rows, columns)) for rows, columns in zip(target, source, strict=True)
        )
        # Mode products commute, and this order needs the fewest multiplications.
        self.order = sorted(range(len(source)), key=lambda mode: 1 / source[mode] - 1 / target[mode])

    def forward(self, signals: Tensor) -> Tensor:
        for mode in self.order:
            # Given a strided input and a frozen factor, torch would copy the factor for every row.
            lines = signals.movedim(mode + 1, -1).contiguous()
            signals = nn.functional.linear(lines, self.factors[mode]).movedim(-1, mode + 1)
        return signals.contiguous()

    def assign(self, factors: Iterable[Tensor]) -> None:
        for held, factor in zip(self.factors, factors, strict=True):
            held.data.copy_(factor)


def resampling(source: int, target: int) -> Tensor:
    """The (target, source) matrix that resizes a line of pixels."""
    lines = torch.eye(source)[None, None]
    return nn.functional.interpolate(lines, (target, source), mode="bilinear", antialias=True)[0, 0]


def hosvd(batches: Iterable[Tensor], target: Sequence[int]) -> list[Tensor]:
    """Per mode, the leading left singular vectors of the uncentred data's unfolding, as the rows of Φ."""
    grams: dict[int, Tensor] = {}
    for batch in batches:
        for mode in range(len(target)):
            unfolded = batch.double().movedim(mode + 1, 0).flatten(1)
            grams[mode] = grams.get(mode, 0) + unfolded @ unfolded.T
    factors = [torch.linalg.eigh(grams[mode]).eigenvectors.flip(1).T[:rows] for mode, rows in enumerate(target)]
    # An eigenvector's sign is arbitrary, and differs between libraries.
    return [(factor * factor.gather(1, factor.abs().argmax(1, keepdim=True)).sign()).float() for factor in factors]
