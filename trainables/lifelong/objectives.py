"""The paper's equations. Losses give one number per image."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor

from trainables.lifelong.networks import Gaussian, Vae


def squared_loss(images: Tensor, reconstructions: Tensor) -> Tensor:
    """SL: the squared error, summed over the image."""
    return (reconstructions - images).square().flatten(1).sum(1)


def divergence(p: Gaussian, q: Gaussian | None = None) -> Tensor:
    """KL(p‖q) between diagonal Gaussians. By default q is the prior N(0, I)."""
    gap, log_ratio = p if q is None else ((p[0] - q[0]) * (-q[1] / 2).exp(), p[1] - q[1])
    return (log_ratio.exp() + gap.square() - 1 - log_ratio).sum(1) / 2


def drawn(posterior: Gaussian) -> Tensor:
    return posterior[0] + torch.randn_like(posterior[0]) * (posterior[1] / 2).exp()


def negative_elbo(vae: Vae, images: Tensor) -> Tensor:
    """Eq. 1, with the squared error as the likelihood."""
    posterior = vae.posterior(images)
    return squared_loss(images, vae.decoder(drawn(posterior))) + divergence(posterior)


def distillation(student: Vae, samples: Tensor, taught: Gaussian, eta: float) -> Tensor:
    """KD1 + η·KD2 (Eq. 8 and 9), on an expert's samples and its posteriors for them."""
    posterior = student.posterior(samples)
    return squared_loss(samples, student.decoder(drawn(posterior))) + eta * divergence(taught, posterior)


def similarities(student: Vae, new: Tensor, samples: Tensor) -> dict[str, Tensor]:
    """Eq. 7, and 1 − Eq. 5, between new images and as many of an expert's samples. Lower is more alike."""
    cosine = torch.cosine_similarity(student.encoder(new), student.encoder(samples))
    return {"elbo": (negative_elbo(student, new) - negative_elbo(student, samples)).abs(), "cosine": 1 - cosine}


def selection(scores: Sequence[float], threshold: float) -> list[float]:
    """Eq. 2 and 3: the probability of each expert, and last that of a new one."""
    if min(scores) > threshold:
        return [0.0] * len(scores) + [1.0]
    weights = [1 / max(score, 1e-12) for score in scores]
    return [weight / sum(weights) for weight in weights] + [0.0]


def selected(scores: Sequence[float], threshold: float, seed: str) -> int:
    return random.Random(seed).choices(range(len(scores) + 1), selection(scores, threshold))[0]
