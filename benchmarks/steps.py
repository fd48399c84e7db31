"""One training step of each stage of MCLwP, beside the plain loop, on one core. It needs no Ray, Optuna or MLflow.

    python benchmarks/steps.py [steps=8] [repeats=5] [device=cpu] [shape=32x32x3] [any setting]

The default is the paper's recipe at 6×6×1. The loops take turns, an epoch of ``steps`` steps at a time.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from plain import UPSTREAM, Plain
from torch.utils.flop_counter import FlopCounterMode

from mclsearch.config.options import TrainOptions
from mclsearch.config.reading import Given, read_arguments
from mclsearch.config.request import request
from mclsearch.inputs import stocked_store
from mclsearch.search.space import Space
from mclsearch.source import read_source
from trainables.batches import Signals
from trainables.gpu import gains_by_bfloat16
from trainables.job import Job, train_here

PAPER = {"recipe": "paper", "measurement": "6x6x1", "shape": "32x32x3", "steps": "8", "repeats": "5", "device": "cpu"}
KINDS = (*UPSTREAM, "distil")
Seconds = dict[str, list[float]]


def noise(file: Path, shape: str, rows: int, held_out: int = 10) -> str:
    generator, arrays = np.random.default_rng(0), {}
    for split, count in {"train": rows, "val": held_out, "test": held_out}.items():
        arrays[f"x_{split}"] = generator.integers(256, size=(count, *map(int, shape.split("x"))), dtype=np.uint8)
        arrays[f"y_{split}"] = np.arange(count) % 10
    np.savez(file, **arrays)
    return str(file)


def trained(keys: dict, device: str, precision: str) -> tuple[Job, Signals]:
    asked = request(TrainOptions, Given(), keys)
    source = read_source(asked.options)
    job = train_here(Space(asked, source.dataset, precision).stage({}), stocked_store(asked.options, source), device)
    return job, Signals.of(source.dataset, source.test(), job.device)


def timed(epochs: Iterator[object]) -> float:
    """Both loops read a score at an epoch's end, which waits for a GPU."""
    started = time.perf_counter()
    next(epochs)
    return time.perf_counter() - started


def measure(given: Mapping[str, object], ways: Mapping[str, dict]) -> Iterator[tuple[str, float, Seconds]]:
    """For each stage: a plain step's operations, and each loop's seconds for a step in each repeat."""
    keys = PAPER | dict(given)
    shape, device, steps, repeats = (keys.pop(name) for name in ("shape", "device", "steps", "repeats"))
    steps, repeats, epochs = int(steps), int(repeats), int(repeats) + 2
    with tempfile.TemporaryDirectory() as out:
        rows = steps * request(TrainOptions, Given(), keys).settings({}).distil.batch
        keys |= {"data": noise(Path(out, "noise.npz"), shape, rows), "dataset.flips": "true", "out": out}
        keys["epoch_steps"] = 0
        asked = [request(TrainOptions, Given(), keys | {"epochs": n, "distil.epochs": epochs}) for n in (1, epochs)]
        source = read_source(asked[0].options)
        store, spaces = stocked_store(asked[0].options, source), [Space(r, source.dataset, "float32") for r in asked]
        plain, manifests = Plain(spaces[1].stage({}), source.sets[0][1], device), {}
        for kind in KINDS:
            loops = {"plain": getattr(plain, kind)()}
            for way, setup in ways.items():
                # The stage runs for many epochs, on parents that were trained for one.
                stage, own = (_of_kind(space.stage({}), kind) for space in spaces)
                stage = replace(stage, schedule=own.schedule, setup=stage.setup.but(**setup))
                for parent in stage.parents:
                    manifests |= train_here(parent, store, device).manifests
                loops[way] = Job(stage, store, manifests, device).run()
            seconds = [{way: timed(loop) / steps for way, loop in loops.items()} for _ in range(repeats + 1)][1:]
            with FlopCounterMode(display=False) as counter:
                next(loops["plain"])
            yield kind, counter.get_total_flops() / steps, {way: [each[way] for each in seconds] for way in loops}


def _of_kind(last, kind: str):
    return next(stage for stage in last.lineage.values() if stage.kind == kind)


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f}–{max(values):.2f})"


def table(given: Mapping[str, object], ways: Mapping[str, dict]) -> None:
    print(f"| stage | plain, ms | {' | '.join(ways)} | GFLOP/s of plain work |\n{'|---' * (len(ways) + 3)}|")
    for kind, operations, seconds in measure(given, ways):
        plain = seconds.pop("plain")
        ratios = (spread([a / b for a, b in zip(plain, ours, strict=True)]) for ours in seconds.values())
        rate = operations / min(map(statistics.median, seconds.values())) / 1e9
        print(f"| {kind} | {1000 * statistics.median(plain):.1f} | {' | '.join(ratios)} | {rate:.0f} |", flush=True)


def peak(dtype: torch.dtype, device: str, side: int = 2048) -> float:
    """GFLOP/s in a large matrix product."""
    matrix = torch.randn(side, side, device=device).to(dtype)
    return 2 * side**3 / min(timed(float((matrix @ matrix)[0, 0]) for _ in "x") for _ in range(5)) / 1e9


if __name__ == "__main__":
    torch.set_num_threads(1)
    precisions = ("float32", "bfloat16") if gains_by_bfloat16(on_gpu=False) else ("float32",)
    table(read_arguments(sys.argv[1:]), {name: {"precision": name} for name in precisions})
    print("Peak GFLOP/s:", ", ".join(f"{peak(getattr(torch, name), 'cpu'):.0f} in {name}" for name in precisions))
