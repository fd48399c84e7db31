"""A student behind a real sensor: Φ as arrays, the network that follows it, and how it bears poor measurements."""

import io
import json

import numpy as np
import torch
from sklearn.neighbors import KNeighborsClassifier
from torch import Tensor, nn

from trainables.batches import Signals
from trainables.deployment import Deployment
from trainables.job import Job

BITS = (8, 6, 4)
DECIBELS = (30, 20, 10)
NEIGHBOURS = (5, 20)
_MODES = {2: ("length", "channels"), 3: ("height", "width", "channels"), 4: ("depth", "height", "width", "channels")}


def deploy(job: Job, student: nn.Sequential, test: Signals) -> Deployment:
    sensor, backend = student[0], student[1:]
    seen, measured = job.predict(sensor, job.train), job.predict(sensor, test)

    def score(measurements: Tensor) -> float:
        with torch.no_grad():
            return job.judge(torch.cat([backend(chunk) for chunk in measurements.split(test.chunk)]), test)

    noise = torch.randn(measured.shape, generator=torch.Generator().manual_seed(job.seed("noise"))).to(job.device)
    amplitude = seen.square().mean().sqrt()
    figures = {f"quantised_{bits}_bits": score(quantised(measured, seen, bits)) for bits in BITS}
    figures |= {f"noise_{level}_db": score(measured + noise * amplitude * 10 ** (-level / 20)) for level in DECIBELS}
    if job.setup.data.classes:
        figures |= neighbour_accuracy(seen[: job.setup.labelled], job.train.targets, measured, test.targets)
    if test.domains is not None:
        outputs = job.predict(student, test)
        for number, rows in enumerate(test.by_domain(), 1):
            figures[f"domain_{number}"] = job.task.score(outputs[rows], test.targets[rows])
    shape = tuple(measured.shape[1:])
    return Deployment(figures, {"backend": (backend, shape)}, _sensor_files(job, sensor, shape))


def neighbour_accuracy(known: Tensor, labels: Tensor, asked: Tensor, answers: Tensor) -> dict[str, float]:
    """Table IV: how well k nearest neighbours classify from the measurements alone."""
    return {
        f"knn_{count}": float(
            KNeighborsClassifier(count, algorithm="brute")
            .fit(known.flatten(1).cpu(), labels.cpu())
            .score(asked.flatten(1).cpu(), answers.cpu())
        )
        for count in NEIGHBOURS
        if count <= len(known)
    }


def quantised(measurements: Tensor, seen: Tensor, bits: int) -> Tensor:
    """One converter for all measurements, whose range is that of the training split's."""
    low, levels = seen.min(), 2**bits - 1
    step = ((seen.max() - low) / levels).clamp_min(torch.finfo(seen.dtype).tiny)
    return low + ((measurements - low) / step).round().clamp(0, levels) * step


def _sensor_files(job: Job, sensor: nn.Module, shape: tuple[int, ...]) -> dict[str, bytes]:
    data, matrices = job.setup.data, io.BytesIO()
    factors = {f"phi_{mode}": factor.detach().cpu().numpy() for mode, factor in enumerate(sensor.parameters(), 1)}
    np.savez(matrices, allow_pickle=False, **factors)
    about = {
        "format": 1,
        "modes": dict(zip(factors, _MODES[len(shape)], strict=True)),
        "signal": data.shape,
        "measurement": shape,
        "offset": data.offset,
        "scale": data.scale,
        "usage": "Scale a signal as (value - offset) * scale, then multiply its k-th axis by phi_k.",
    }
    return {"sensing.npz": matrices.getvalue(), "sensing.json": json.dumps(about, indent=1).encode()}
