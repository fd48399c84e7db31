"""How good reconstructions are: SL, SSIM and PSNR for each image, with data range 1."""

import math

import torch
from torch import Tensor, nn

from trainables.batches import Signals
from trainables.job import Job
from trainables.lifelong.objectives import squared_loss

WINDOW = 7
MEASURES = ("sl", "ssim", "psnr")


def losses(job: Job, network: nn.Module, signals: Signals) -> list[float]:
    """Each domain's mean SL."""
    with torch.no_grad(), job.autocast():
        each = torch.cat([squared_loss(batch.signals, network.eval()(batch.signals)) for batch in signals.plain()])
    return [float(each[rows].double().mean()) for rows in signals.by_domain()]


def qualities(job: Job, network: nn.Module, signals: Signals) -> list[dict[str, float]]:
    """Each domain's mean of each measure."""
    with torch.no_grad(), job.autocast():
        each = torch.cat([measured(batch.signals, network.eval()(batch.signals)) for batch in signals.plain()])
    return [dict(zip(MEASURES, each[rows].double().mean(0).tolist(), strict=True)) for rows in signals.by_domain()]


def measured(images: Tensor, reconstructions: Tensor) -> Tensor:
    """(images, measures)"""
    from skimage.metrics import structural_similarity

    # One call on the images stacked into a tall one. A window that straddles two lies in a margin, which SSIM drops.
    tall = (each.flatten(0, 1).cpu().numpy() for each in (images, reconstructions))
    _, local = structural_similarity(*tall, win_size=WINDOW, data_range=1, channel_axis=-1, full=True)
    inside = slice(WINDOW // 2, -(WINDOW // 2))
    ssim = torch.from_numpy(local).reshape(images.shape)[:, inside, inside].flatten(1).mean(1).to(images.device)
    sl = squared_loss(images, reconstructions)
    return torch.stack([sl, ssim, -10 * (sl / math.prod(images.shape[1:])).clamp_min(1e-10).log10()], 1)
