"""Each call of the Python API on a small and a large data set, for a compressive and a lifelong method.

    python benchmarks/calls.py [only=mclwp,lkd] [rows=1000,30000] [signals=100000]

The data is noise of 28×28 pixels, and each stage trains for one epoch, so that all else stands out. Each column runs in
a process of its own. Times are seconds; those in brackets are the time in stages, added over the workers.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from steps import noise

from mclsearch import api
from mclsearch.config.reading import read_arguments
from trainables.store import Store


def column(method: str, rows: int, signals: int) -> dict[str, str]:
    cells = {}
    with tempfile.TemporaryDirectory() as out:

        def in_stages() -> float:
            store = Store(f"{out}/store")
            return sum(store.find(folder.base_name).seconds for folder in store.listing("stages"))

        def timed(name: str, call):
            before, started = in_stages(), time.monotonic()
            result = call()
            seconds, trained = time.monotonic() - started, in_stages() - before
            cells[name] = f"{seconds:.2f}" + f" ({trained:.0f})" * bool(trained)
            print(method, rows, name, cells[name], file=sys.stderr)
            return result

        file = noise(Path(out, "noise.npz"), "28x28x1", rows, rows // 6)
        keys = {"space": "teacher_capacity", "data": file}
        if method != "mclwp":
            keys = {"space": "lifelong", "domains": f"{file},{file}:invert", "dataset.size": "28x28"}
        keys |= {"method": method, "epochs": 1, "candidates": 2, "confirm": 0, "out": out}
        timed("dry_run", partial(api.dry_run, **keys))
        for name in ("tune", "tune, again"):
            timed(name, partial(api.tune, quiet=True, **keys))
        search = timed("open_search", partial(api.open_search, out=out))
        timed("load_pair", search.load_pair)
        for name in ("train", "train, again"):
            model = timed(name, partial(api.train, config=search, seeds=2, out=out, quiet=True))
        images = np.random.default_rng(0).integers(256, size=(signals, 28, 28, 1), dtype=np.uint8)
        for name in ("predict", *["reconstruct"] * (method != "mclwp")):
            timed(name, partial(getattr(model, name), images))
    return cells


def main() -> None:
    given = {"only": "mclwp,lkd", "rows": "1000,30000", "signals": "100000"} | read_arguments(sys.argv[1:])
    sizes = list(map(int, given["rows"].split(",")))
    columns = {}
    for method in given["only"].split(","):
        for rows in sizes:
            with ProcessPoolExecutor(1) as process:
                signals = int(given["signals"]) if rows == sizes[-1] else 1
                columns[f"{method}, {rows:,}"] = process.submit(column, method, rows, signals).result()
    print(f"| call | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name in max(columns.values(), key=len):
        print(f"| {name} | {' | '.join(cells.get(name, '') for cells in columns.values())} |")


if __name__ == "__main__":
    main()
