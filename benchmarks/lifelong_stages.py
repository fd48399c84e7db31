"""Each kind of lifelong stage on one core, with the rate that its convolutions and matrix products reach.

    python benchmarks/lifelong_stages.py [shape=28x28x1] [rows=640] [only=lkd,lts] [any setting]

Each method learns three domains of noise for one epoch each. Validation has a quarter as many rows.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import torch
from steps import noise, peak, trained
from torch.utils.flop_counter import FlopCounterMode

from mclsearch.config.reading import read_arguments
from trainables.job import Job

METHODS = "lkd,limix_stu,lgm,lts,be_stu,finetuned_vae"


def measure(keys: dict) -> None:
    done, _ = trained(keys, "cpu", "float32")
    seconds, operations, counts = Counter(), Counter(), Counter()
    for stage in done.stage.lineage.values():
        started = time.perf_counter()
        list(stage.train(Job(stage, done.store, done.manifests)))
        seconds[stage.kind] += time.perf_counter() - started
        # The counter's hooks only name modules, and cannot follow a gradient penalty.
        with (
            mock.patch("torch.utils.module_tracker.register_multi_grad_hook"),
            FlopCounterMode(display=False) as counter,
        ):
            list(stage.train(Job(stage, done.store, done.manifests)))
        operations[stage.kind] += counter.get_total_flops()
        counts[stage.kind] += 1
    for kind, count in counts.items():
        rate = operations[kind] / seconds[kind] / 1e9
        print(f"| {keys['method']} | {kind} | {seconds[kind] / count:.2f} | {rate:.0f} |", flush=True)


def main() -> None:
    torch.set_num_threads(1)
    given = read_arguments(sys.argv[1:])
    shape, rows = given.pop("shape", "28x28x1"), int(given.pop("rows", 640))
    print("| method | stage | seconds each | GFLOP/s |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as out:
        file = noise(Path(out, "noise.npz"), shape, rows, rows // 4)
        keys = {"domains": f"{file},{file}:invert,{file}:rotate", "dataset.size": shape.rpartition("x")[0]}
        for method in given.pop("only", METHODS).split(","):
            measure(keys | {"method": method, "lifelong.threshold": 0, "epochs": 1, "out": out} | given)
    print(f"Peak: {peak(torch.float32, 'cpu'):.0f} GFLOP/s")


if __name__ == "__main__":
    main()
