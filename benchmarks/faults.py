"""Searches with three kills each, at seeded random moments. Each must end bit-identical to an undisturbed search.

python benchmarks/faults.py [FIRST_SEED STOP_SEED]

It needs the right to make namespaces. The cluster is the tests': a head, two nodes and an S3 server.
"""

import json
import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil
from sklearn.datasets import load_digits

from tests.cluster.hosts import Hosts, descendants, finished, workers_under

NETWORK = """
from torch import nn

import trainables.job

trainables.job.CHECKPOINT_SECONDS = 0.1  # These stages last a second, and should still resume from checkpoints.


def small(shape, outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, outputs))
"""
GRID = ("teacher.capacity=P,P*", "distil.weight=0,1", "sampler=grid", "pruner=none", "confirm=0", "name=grid")
SMALL = ("classifier.network=own:small", "measurement=3x3x1", "epochs=4", "autoencoder.width=0.06", "precision=float32")
STAGES = 15
VICTIMS = {"machine": ("driver", "driver", "worker"), "cluster": ("driver", "worker", "node")}
ENDINGS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


class Search:
    def __init__(self, hosts: Hosts, name: str, place: str) -> None:
        self.hosts, self.name, self.on_cluster, self.out = hosts, name, place == "cluster", hosts.driver / name
        self.start()

    def start(self) -> None:
        keys = (*GRID, *SMALL, "data=digits.npz", f"out={self.out}")
        if self.on_cluster:
            self.driver = self.hosts.tune(*keys, f"store={self.hosts.store(self.name)}")
        else:
            self.driver = self.hosts.start(sys.executable, "-m", "mclsearch.tune", *keys)

    def lasts(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.driver.wait(seconds)
        return self.driver.poll() is None

    def workers(self) -> list[psutil.Process]:
        parents = self.hosts.nodes.values() if self.on_cluster else [self.driver]
        return [worker for parent in parents for worker in workers_under(parent)]

    def stages(self) -> int:
        return len(self.hosts.writers(self.name) if self.on_cluster else list(self.out.glob("store/stages/*/*.json")))

    def result(self) -> dict[str, object]:
        finished(self.driver)
        if self.on_cluster:
            stored = self.hosts.stored(self.name)
        else:
            files = self.out.glob("store/stages/*/*")
            stored = {str(file): file.suffix == ".json" and json.loads(file.read_text()) for file in files}
        with closing(sqlite3.connect(self.out / "mlflow.db")) as database:
            runs = database.execute("SELECT status FROM runs WHERE lifecycle_stage = 'active'").fetchall()
        return {
            "scores": (self.out / "searches/grid/candidates.csv").read_text(),
            "weights": {(each["key"], each["digest"]) for each in stored.values() if each},
            "checkpoints": [path for path in stored if "checkpoint" in path],
            "runs": runs,
        }


def disturb(search: Search, victim: str, stages: int, chance: random.Random) -> str:
    """Kill a while after so many stages are stored, and say what was done: nothing, if the search ended first."""
    while search.stages() < stages and search.lasts(0.05):
        pass
    # A driver is also killed while it starts and while it writes its results.
    delay = chance.uniform(0, {0: 8, STAGES: 3}.get(stages, 0.5) if victim == "driver" else 0.5)
    search.lasts(delay)
    while victim != "driver" and not (workers := search.workers()) and search.lasts(0.05):
        pass
    if not search.lasts(0):
        return ""
    if victim == "worker":
        chance.choice(workers).kill()
    elif victim == "node":
        hosts = search.hosts
        hosts.remove(chance.choice([address for address, node in hosts.nodes.items() if workers_under(node)]))
        hosts.add()
    else:
        children, ending = [*descendants(search.driver), *search.workers()], chance.choice(ENDINGS)
        search.driver.send_signal(ending)
        search.driver.wait(60)
        if left := psutil.wait_procs(children, timeout=20)[1]:
            sys.exit(f"These outlived their command: {left}")
        search.start()
        victim = f"driver ({ending.name})"
    return f"{victim} {delay:.1f} s after stage {stages}"


def main() -> None:
    seeds = range(*map(int, sys.argv[1:])) if sys.argv[1:] else range(11)
    # In a shell's background job SIGINT is ignored, and the drivers would inherit that.
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, signal.default_int_handler)
    with Hosts() as hosts:
        digits = load_digits()
        np.savez(hosts.driver / "digits.npz", x_train=digits.images.astype(np.uint8), y_train=digits.target)
        Path(hosts.driver / "own.py").write_text(NETWORK)
        hosts.add(), hosts.add()
        expected = Search(hosts, "undisturbed", "machine").result()
        assert len(expected["weights"]) == STAGES and not expected["checkpoints"]
        assert expected["runs"] == [("FINISHED",)] * 4
        wrong = kills = 0
        for seed in seeds:
            place, chance = list(VICTIMS)[seed % 2], random.Random(seed)
            victims = chance.sample(VICTIMS[place], 3)
            # A last stage may end before the kill, and a driver's start and end deserve more than a stage's share.
            moments = [
                chance.randint(-2, STAGES + 1) if v == "driver" else chance.randrange(STAGES - 2) for v in victims
            ]
            search, plan = Search(hosts, f"seed{seed}", place), sorted(zip(moments, victims, strict=True))
            done = [each for at, who in plan if (each := disturb(search, who, min(STAGES, max(0, at)), chance))]
            result = search.result()
            differing = [name for name in expected if result[name] != expected[name]]
            wrong, kills = wrong + bool(differing), kills + len(done)
            print(
                f"{seed}, {place}: {'; '.join(done)}: {f'other {differing}' if differing else 'identical'}", flush=True
            )
    print(f"{kills} kills; {len(seeds) - wrong} of {len(seeds)} identical; {hosts.strays} packets tried to leave")
    sys.exit(bool(wrong or hosts.strays))


if __name__ == "__main__":
    main()
