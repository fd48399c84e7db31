"""One search for each seed, with one kill at a random moment. Each must end bit-identical to an undisturbed search.

python benchmarks/faults.py [FIRST_SEED STOP_SEED]

It needs the right to make namespaces. The cluster is the tests': a head, two nodes and an S3 server.
"""

import json
import random
import signal
import sqlite3
import subprocess
import sys
import time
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
FAULTS = (
    ("driver", "machine", signal.SIGKILL),
    ("worker", "machine", signal.SIGKILL),
    ("node", "cluster", None),
    ("driver", "cluster", signal.SIGKILL),
    ("driver", "machine", signal.SIGTERM),
    ("worker", "cluster", signal.SIGKILL),
    ("driver", "machine", signal.SIGKILL),
    ("node", "cluster", None),
    ("driver", "machine", signal.SIGINT),
    ("worker", "machine", signal.SIGKILL),
)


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


def disturb(search: Search, victim: str, ending: int, chance: random.Random) -> str | None:
    """When it was done, or None if that moment found nothing to kill. Moments count from stored stages."""
    # A driver is also killed while it starts and while it writes its results.
    stages = min(STAGES, max(0, chance.randint(-2, STAGES + 2))) if victim == "driver" else chance.randrange(STAGES - 1)
    delay = chance.uniform(0, {0: 6, STAGES: 3}.get(stages, 0.5))
    while (search.stages() < stages or (victim != "driver" and not search.workers())) and search.lasts(0.05):
        pass
    if not search.lasts(delay) or (victim != "driver" and not (workers := search.workers())):
        return None
    if victim == "worker":
        chance.choice(workers).kill()
    elif victim == "node":
        hosts = search.hosts
        hosts.remove(chance.choice([address for address, node in hosts.nodes.items() if workers_under(node)]))
    else:
        children = [*descendants(search.driver), *search.workers()]
        search.driver.send_signal(ending)
        search.driver.wait(60)
        if left := psutil.wait_procs(children, timeout=10)[1]:
            sys.exit(f"These outlived their command: {left}")
        search.start()
    return f"{delay:.2f} s after {stages} stages"


def main() -> None:
    seeds = range(*map(int, sys.argv[1:])) if sys.argv[1:] else range(30)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Hosts() as hosts:
        digits = load_digits()
        np.savez(hosts.driver / "digits.npz", x_train=digits.images.astype(np.uint8), y_train=digits.target)
        Path(hosts.driver / "own.py").write_text(NETWORK)
        hosts.add(), hosts.add()
        expected = Search(hosts, "undisturbed", "machine").result()
        assert len(expected["weights"]) == STAGES and not expected["checkpoints"]
        assert expected["runs"] == [("FINISHED",)] * 4
        wrong = 0
        for seed in seeds:
            (victim, place, ending), chance, done, attempt = FAULTS[seed % len(FAULTS)], random.Random(seed), None, 0
            while not done:
                started, attempt = time.monotonic(), attempt + 1
                search = Search(hosts, f"seed{seed}-{attempt}", place)
                done, result = disturb(search, victim, ending, chance), search.result()
            differing = [name for name in expected if result[name] != expected[name]]
            wrong += bool(differing)
            verdict = f"DIFFERENT {differing}" if differing else "identical"
            how = ending.name if ending else "removal"
            print(
                f"{seed}: {how} of {victim}, {place}, {done}: {verdict}, {time.monotonic() - started:.0f} s", flush=True
            )
            if victim == "node":
                hosts.add()
    print(f"{len(seeds) - wrong} of {len(seeds)} identical; {hosts.strays} packets tried to leave")
    sys.exit(bool(wrong or hosts.strays))


if __name__ == "__main__":
    main()
