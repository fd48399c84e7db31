"""Whole commands on one grid: mclsearch beside the baselines, taking turns, each from an empty store.

python benchmarks/speed.py [repeats=3] [only=ROW;ROW] [keys of tune; by default space=teacher_capacity]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from steps import spread

from mclsearch.config.reading import read_arguments

ROWS = {"stock": ("stock", "none"), "stock, pruning": ("stock", "halving"), "by hand": ("by_hand", "none")}


def run(way: str, pruner: str, keys: list[str]) -> tuple[float, float]:
    """Seconds, and the best score. No side confirms its finalists."""
    with tempfile.TemporaryDirectory() as out:
        program = ["-m", "mclsearch.tune"] if way == "ours" else [str(Path(__file__).with_name("baselines.py")), way]
        command = [sys.executable, *program, *keys, "sampler=grid", f"pruner={pruner}", "confirm=0", f"out={out}"]
        started = time.monotonic()
        printed = subprocess.check_output(command, text=True)
        seconds, summary = time.monotonic() - started, next(Path(out).glob("searches/*/summary.json"), None)
        score = json.loads(summary.read_text())["best"]["score"] if summary else float(printed.split()[-1])
    print(f"{way}, pruner={pruner}: {seconds:.0f} s, best {score:.4f}", flush=True)
    return seconds, score


def main() -> None:
    given = read_arguments(sys.argv[1:])
    repeats, only = int(given.pop("repeats", 3)), given.pop("only", ";".join(ROWS)).split(";")
    ratios: dict[str, list[float]] = {row: [] for row in only}
    for seed in range(repeats):
        keys = [f"{name}={value}" for name, value in ({"seed": seed} | given).items()]
        ours = {pruner: run("ours", pruner, keys)[0] for pruner in sorted({ROWS[row][1] for row in only})}
        for row in only:
            ratios[row].append(run(*ROWS[row], keys)[0] / ours[ROWS[row][1]])
    for row, each in ratios.items():
        print(f"Against {row}: {spread(each)}")


if __name__ == "__main__":
    main()
