"""Pictures of what a student makes of each domain."""

from collections.abc import Sequence

import torch
from torch import Tensor

from trainables.batches import Signals
from trainables.exhibit import Gallery
from trainables.lifelong.networks import Vae

PICTURES = 10


@torch.no_grad()
def reconstructions(student: Vae, signals: Signals, domains: Sequence[str]) -> Gallery:
    rows: dict[str, Tensor] = {}
    for name, images in _examples(signals, domains).items():
        rows |= {name: images, f"{name}, rebuilt": student(images)}
    return Gallery("Reconstructions", "Validation images, and the last student's reconstructions of them.", rows)


@torch.no_grad()
def interpolations(student: Vae, signals: Signals, domains: Sequence[str]) -> Gallery:
    examples = _examples(signals, domains).values()
    codes = [student.encoder(images)[number % len(images)] for number, images in enumerate(examples)]
    shares = torch.linspace(0, 1, PICTURES, device=codes[0].device)[:, None]
    rows = {
        f"{domains[number]} to {domains[number + 1]}": student.decoder(codes[number].lerp(codes[number + 1], shares))
        for number in range(len(codes) - 1)
    }
    return Gallery("Latent interpolation", "Straight lines in the student's latent space, across domains.", rows)


def _examples(signals: Signals, domains: Sequence[str]) -> dict[str, Tensor]:
    chosen = zip(domains, signals.by_domain(), strict=True)
    return {name: signals.scaled(signals.stored[rows][:PICTURES]) for name, rows in chosen}
