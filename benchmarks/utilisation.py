"""How busy the real search keeps many workers, on a simulated clock, with stage times of the paper recipe.

python benchmarks/utilisation.py WORKERS:CANDIDATES ... [any key of tune]

The stages are timed here, on data of CIFAR-10's size. The searched keys, the capacity aside, change no stage's cost.
Scores are made up.
"""

import random
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from mclsearch.config.reading import read_arguments
from mclsearch.config.request import tune_request
from mclsearch.search.rehearsal import Rehearsal
from mclsearch.search.search import Search
from mclsearch.search.simulation import Simulation
from mclsearch.search.space import Space
from mclsearch.source import read_source
from trainables.stage import Stage
from trainables.store import Store

KEYS = {
    "recipe": "paper",
    "measurement": "6x6x1",
    "teacher.capacity": "choice(P,Pstar)",
    "autoencoder.rate": "tag(log,interval(0.0003,0.003))",
    "distil.weight": "tag(log,interval(0.1,10))",
}
Times = dict[tuple[str, str], float]


def capacity(stage: Stage) -> str:
    return next((step.codec.capacity for step in stage.lineage.values() if step.kind == "autoencoder"), "")


def timed(space: Space, rehearsal: Rehearsal) -> Times:
    lasts = [space.stage(space.first | {"teacher.capacity": each}) for each in ("P", "Pstar")]
    with mock.patch("time.perf_counter", time.process_time):  # Other work on the machine must not skew the stages.
        return {(s.kind, capacity(s)): rehearsal.cost(s).seconds for last in lasts for s in last.lineage.values()}


def simulate(space: Space, times: Times, workers: int, candidates: int) -> None:
    starts: dict[str, float] = {}
    marks: dict[str, float] = {}

    def seconds(stage: Stage) -> float:
        return times[stage.kind, capacity(stage)] * random.Random(stage.key).uniform(0.9, 1.1)

    def scores(stage: Stage) -> list[float]:
        starts[stage.key] = simulation.now
        final = random.Random(f"score{stage.key}").uniform(0.5, 0.6)
        return [final * (epoch + 1) / stage.epochs for epoch in range(stage.epochs)]

    def changed(candidate) -> None:
        marks["the last proposal" if candidate.state == "open" else "the last score"] = simulation.now

    simulation = Simulation(workers, seconds, scores)
    strategy = space.request.options.model_copy(update={"candidates": candidates})
    Search(space, strategy, simulation.scheduler, changed=changed)
    marks["the verdict"] = simulation.run()
    spans = {key: (starts[key], starts[key] + length) for key, length in simulation.scheduler.trained.items()}
    first = min(spans[stage.key][1] for stage in simulation.started if stage.kind == "teacher")
    print(f"{workers} workers, {candidates} candidates, {len(spans)} stages. In use from the first teacher", end="")
    for name, until in marks.items():
        busy = sum(max(0, min(end, until) - max(start, first)) for start, end in spans.values())
        print(f"; to {name}: {busy / (workers * (until - first)):.1%}" if until > first else "", end="")
    print(flush=True)


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        generator, arrays = np.random.default_rng(0), {}
        for split, rows in {"train": 45_000, "val": 5_000, "test": 100}.items():
            arrays[f"x_{split}"] = generator.integers(256, size=(rows, 32, 32, 3), dtype=np.uint8)
            arrays[f"y_{split}"] = np.arange(rows) % 10
        np.savez(data := Path(scratch) / "data.npz", **arrays)
        given = read_arguments([argument for argument in sys.argv[1:] if "=" in argument])
        request = tune_request(KEYS | {"data": str(data), "out": scratch} | given)
        source = read_source(request.options, keep=False)
        space = Space(request, source.dataset, "float32")
        times = timed(space, Rehearsal(source.sets, Store(scratch), 64, "cpu"))
    print("Hours on one core:", ", ".join(f"{' '.join(name)} {each / 3600:.1f}" for name, each in times.items()))
    for size in (argument for argument in sys.argv[1:] if "=" not in argument):
        simulate(space, times, *map(int, size.split(":")))


if __name__ == "__main__":
    main()
