"""How long each command keeps a user waiting, on a finished search and its final model.

    python benchmarks/commands.py OUT MODEL

MODEL is a name in OUT/models. Times are whole processes, in seconds, as the median and the range of three runs.
`train` runs on the data of calls.py, each time in a new output folder.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from steps import noise, spread

from mclsearch.final.record import read_model

LIFELONG = "method=lkd dataset.size=28x28 lifelong.threshold=0 epochs=1 seeds=2"


def seconds(*arguments: str, status: int = 0, new_out_in: str = "") -> str:
    times = []
    for _ in range(3):
        out = [f"out={tempfile.mkdtemp(dir=new_out_in)}"] if new_out_in else []
        started = time.monotonic()
        done = subprocess.run([sys.executable, *arguments, *out], capture_output=True, text=True)
        times.append(time.monotonic() - started)
        if done.returncode != status:
            sys.exit(done.stderr)
    return spread(times)


def main(out: str, name: str) -> None:
    model = Path(out, "models", name)
    with tempfile.TemporaryDirectory() as scratch:
        for rows in (1, 100_000):
            shape = (rows, *read_model(model).data.shape)
            np.save(f"{scratch}/{rows}.npy", np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
        commands = {
            "tune --help": ("tune", "--help"),
            "check": ("check", f"out={out}"),
            "report": ("report", f"out={out}"),
            "clean": ("clean", f"out={out}"),
            "predict, 1 signal": ("predict", f"model={model}", f"input={scratch}/1.npy"),
            "predict, 100,000": ("predict", f"model={model}", f"input={scratch}/100000.npy"),
        }
        print("| a mistyped key |", seconds("-m", "mclsearch.tune", "distill.weight=1", status=2), "|")
        for row, (command, *keys) in commands.items():
            print(f"| {row} |", seconds("-m", f"mclsearch.{command}", *keys), "|", flush=True)
        for rows in (1000, 30_000):
            file = noise(Path(scratch, "noise.npz"), "28x28x1", rows, rows // 6)
            keys = (*LIFELONG.split(), f"domains={file},{file}:invert")
            print(f"| train, {rows:,} |", seconds("-m", "mclsearch.train", *keys, new_out_in=scratch), "|", flush=True)
    opened = "import sys; from mclsearch import api; api.open_search(out=sys.argv[1]).candidates"
    print("| api.open_search |", seconds("-c", opened, out), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
