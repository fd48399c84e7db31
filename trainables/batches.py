"""Signals kept in memory as they are stored, and batches cut from them with batched augmentation."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.data.dataset import Dataset, Split

# Numbers per batch when nothing is learnt: enough to hide Python, and few enough to stay in the CPU's cache.
_EVALUATION_NUMBERS = 100_000


@dataclass(frozen=True)
class Batch:
    signals: Tensor
    """(batch, *shape), scaled."""
    rows: Tensor


@dataclass(frozen=True)
class Signals:
    """One split on the device."""

    data: Dataset
    stored: Tensor
    targets: Tensor
    """Targets for the labelled rows, which come first."""
    domains: Tensor | None = None
    """Each row's domain, in merged data that is scored."""

    @classmethod
    def of(cls, data: Dataset, split: Split, device: torch.device) -> "Signals":
        stored, targets = (torch.as_tensor(array, device=device) for array in (split.signals, split.targets))
        return cls(data, stored, targets, None if split.domains is None else torch.tensor(split.domains, device=device))

    def by_domain(self) -> list[Tensor | slice]:
        """Each domain's rows."""
        return [slice(None)] if self.domains is None else [self.domains == each for each in self.domains.unique()]

    def __len__(self) -> int:
        return len(self.stored)

    def plain(self) -> Iterator[Batch]:
        """Every row in order, as it is."""
        rows = torch.arange(len(self), device=self.stored.device)
        for stored, chunk in zip(self.stored.split(self.chunk), rows.split(self.chunk), strict=True):
            yield Batch(self.scaled(stored), chunk)

    @property
    def chunk(self) -> int:
        return max(8, _EVALUATION_NUMBERS // self.stored[0].numel()) * (8 if self.stored.is_cuda else 1)

    def scaled(self, stored: Tensor) -> Tensor:
        return (stored.float() - self.data.offset).mul_(self.data.scale)

    def augmented(self, shift: float, generator: torch.Generator) -> "Augmented":
        """Draw one shift and flip per row, so that a row's view does not depend on the batch that it is in."""
        sides = self.data.shape[:-1]
        reach = [int(side * shift + 1e-9) for side in sides]
        flips = 2 if self.data.flips and len(sides) == 2 else 1
        tables: list[Tensor] = []
        choices, stride = [], 1
        for side, most in zip(reversed(sides), reversed(reach), strict=True):
            # Shifts repeat the edge, which suits light backgrounds as well as dark ones.
            table = (torch.arange(side) + torch.arange(-most, most + 1)[:, None]).clamp(0, side - 1)
            table = torch.cat([table, table.flip(1)]) if flips == 2 and not tables else table
            tables.append((table * stride).to(self.stored.device))
            choices.append(torch.randint(len(table), (len(self),), generator=generator).to(self.stored.device))
            stride *= side
        return Augmented(self, tables[::-1], choices[::-1], stride)


@dataclass(frozen=True)
class Augmented:
    """One epoch's view of each row."""

    signals: Signals
    tables: list[Tensor]
    """Per side, the source positions of each possible move."""
    choices: list[Tensor]
    """Per side, each row's move."""
    positions: int

    def become(self, other: "Augmented") -> None:
        """Take another epoch's views in place, so that a recorded step sees them."""
        for held, drawn in zip(self.choices, other.choices, strict=True):
            held.copy_(drawn)

    def __getitem__(self, rows: Tensor) -> Tensor:
        stored = self.signals.stored
        if all(len(table) == 1 for table in self.tables):
            return self.signals.scaled(stored[rows])
        index = (rows * self.positions)[:, None]
        for table, choice in zip(self.tables, self.choices, strict=True):
            index = (index[:, :, None] + table[choice[rows]][:, None, :]).flatten(1)
        # One channel goes through a flat view, which is several times faster to gather from.
        picked = stored.view(-1, stored.shape[-1]).squeeze(1).index_select(0, index.flatten())
        return self.signals.scaled(picked.view(len(rows), *stored.shape[1:]))
