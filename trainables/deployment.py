"""What a method adds to a final model, beyond its student and teacher."""

from dataclasses import dataclass, field

from torch import nn


@dataclass(frozen=True)
class Deployment:
    figures: dict[str, float] = field(default_factory=dict)
    """Further scores on the test split."""
    networks: dict[str, tuple[nn.Module, tuple[int, ...]]] = field(default_factory=dict)
    """Further networks to export, each with the shape of one input."""
    files: dict[str, bytes] = field(default_factory=dict)
