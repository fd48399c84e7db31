"""The driver's time and memory through a whole search of stages that do nothing, on real Ray, Optuna and MLflow.

python benchmarks/many_stages.py [STAGES, in whole hundreds]
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

PARTS = 5


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 5000
    keys = (
        "method=toy:METHOD",
        "toy.number=range(0,100)",
        f"toy.hundreds=range(0,{count // 100})",
        "sampler=grid",
        "confirm=0",
    )
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-u", "-m", "mclsearch.tune", *keys, f"out={out}"]
        started = time.monotonic()
        driver = psutil.Popen(command, cwd=Path(__file__).parents[1] / "tests/cluster", stdout=subprocess.PIPE)
        settled, before = 0, (0, 0.0, 0.0)
        for line in driver.stdout:
            if re.match(rb" *\d+  toy.number=.* accuracy", line):
                settled += 1
                if settled == 1 or settled % (count // PARTS) == 0:
                    now = settled, time.monotonic(), sum(driver.cpu_times()[:2])
                    stages, wall, cpu = (new - old for new, old in zip(now, before, strict=True))
                    before, memory = now, driver.memory_info().rss / 1e6
                    if settled > 1:
                        each = (
                            f"{1000 * wall / stages:.1f} ms a stage, {1000 * cpu / stages:.1f} ms of the driver's CPU"
                        )
                        print(f"to stage {settled}: {each}; driver {memory:.0f} MB", flush=True)
        if driver.wait() or settled != count:
            sys.exit("The search failed.")
        print(f"{time.monotonic() - started:.0f} s in all, {time.monotonic() - before[1]:.0f} s after the last stage")


if __name__ == "__main__":
    main()
