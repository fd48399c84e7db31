"""A search as a user runs it: its dry run's estimate, its wall time and memory, and the same command again.

python benchmarks/whole_search.py space=teacher_capacity [any key of tune]
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil


def peak_memory(process: subprocess.Popen[bytes]) -> float:
    """The most that the command and its children held at once, in GB, counting shared pages once (Linux)."""
    peak = 0
    while True:
        with suppress(psutil.Error):
            driver = psutil.Process(process.pid)
            peak = max(peak, sum(each.memory_full_info().pss for each in (driver, *driver.children(recursive=True))))
        with suppress(subprocess.TimeoutExpired):
            if process.wait(2):
                sys.exit("The search failed.")
            return peak / 1e9


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = next((Path(argument[4:]) for argument in sys.argv if argument.startswith("out=")), Path(scratch))
        keys = [argument for argument in sys.argv[1:] if not argument.startswith("out=")]
        command = [sys.executable, "-m", "mclsearch.tune", *keys, f"out={out}"]

        def summary() -> dict:
            return json.loads(max(out.glob("searches/*/summary.json"), key=lambda f: f.stat().st_mtime).read_text())

        started = time.monotonic()
        dry = subprocess.check_output([*command, "dry_run=true"], text=True)
        dry_seconds, estimate = time.monotonic() - started, 3600 * float(re.findall(r"time: (\S+) hours", dry)[0])
        print(dry, flush=True)

        started = time.monotonic()
        memory = peak_memory(subprocess.Popen(command))
        seconds, first = time.monotonic() - started, summary()

        started = time.monotonic()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        again = time.monotonic() - started

        disk = sum(file.stat().st_size for file in out.glob("store/*/*/*")) / 1e6
        print(f"\nwall {seconds:.0f} s, memory {memory:.2f} GB, store {disk:.0f} MB, best {first['best']['score']:.4f}")
        print(f"training {first['seconds']['training']:.0f} s, saved by sharing {first['seconds']['saved']:.0f} s")
        print(f"estimate {estimate:.0f} s ({estimate / seconds - 1:+.0%}), made in {dry_seconds:.0f} s")
        print(f"again {again:.1f} s, training {summary()['stages']['trained']} stages")


if __name__ == "__main__":
    main()
