"""Times reading a folder of images, against torchvision's ImageFolder and at ten times the number of files.

    python benchmarks/loading.py FOLDER [--per-class N] [--repeats N] [--no-scale]

FOLDER holds train/CLASS/* and test/CLASS/*. Each timing is a fresh process, with its imports left out and with the
files in the operating system's cache. Memory is the peak of that process and its workers together.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil


class Timing(NamedTuple):
    seconds: float
    gigabytes: float
    images: int


def load_with_product(folder: Path, cache: Path) -> tuple[float, int]:
    from trainables.data.read import read
    from trainables.data.settings import DatasetSettings

    start = time.perf_counter()
    source = read(folder, DatasetSettings(), cache)
    splits = [split for split in (*source.splits.values(), source.test()) if len(split.signals)]
    for split in splits:
        split.signals.max()  # Touches every page, so that mapping a file does not pass for loading it.
    return time.perf_counter() - start, sum(len(split.signals) for split in splits)


def load_with_torchvision(folder: Path) -> tuple[float, int]:
    import torch
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import ToTensor

    start, images = time.perf_counter(), 0
    for split in ("train", "test"):
        loader = DataLoader(ImageFolder(folder / split, ToTensor()), batch_size=256, num_workers=2)
        images += len(torch.cat([batch for batch, _ in loader]))
    return time.perf_counter() - start, images


def measure(folder: Path, cache: Path | None) -> Timing:
    """Load in a fresh process: with the product if there is a cache folder, else with torchvision."""
    command = [sys.executable, __file__, str(folder), "--child", str(cache or "")]
    peak = 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as child:
        while child.poll() is None:
            with suppress(psutil.Error):  # A process may end between being listed and being asked.
                peak = max(peak, sum(each.memory_info().rss for each in (child, *child.children(recursive=True))))
            time.sleep(0.05)
        if child.returncode:
            raise SystemExit(f"Loading {folder} failed.")
        seconds, images = json.loads(child.stdout.read())
    return Timing(seconds, peak / 1e9, images)


def copy(folder: Path, target: Path, per_class: int | None, times: int) -> Path:
    """The first files of each class, several times over."""
    for home in (*folder.glob("train/*/"), *folder.glob("test/*/")):
        new_home = target / home.relative_to(folder)
        new_home.mkdir(parents=True)
        for file in sorted(home.iterdir())[:per_class]:
            content = file.read_bytes()
            for number in range(times):
                (new_home / f"{number}-{file.name}").write_bytes(content)
    os.sync()  # Or the system would write these back during the timings.
    return target


def report(name: str, timings: list[Timing]) -> Timing:
    seconds = [timing.seconds for timing in timings]
    summary = Timing(statistics.median(seconds), max(timing.gigabytes for timing in timings), timings[0].images)
    print(
        f"{name:<28}{summary.images:>8,} images {summary.seconds:8.2f} s "
        f"({min(seconds):.2f} to {max(seconds):.2f}) {summary.gigabytes:6.2f} GB",
        flush=True,
    )
    return summary


def measure_product(name: str, folder: Path, scratch: Path, repeats: int) -> tuple[Timing, Timing]:
    first, again = [], []
    for _ in range(repeats):
        with TemporaryDirectory(dir=scratch) as cache:
            first.append(measure(folder, Path(cache)))
            again.append(measure(folder, Path(cache)))
    return report(f"{name}, first time", first), report(f"{name}, cached", again)


def compare(folder: Path, scratch: Path, per_class: int | None, repeats: int, scale: bool) -> None:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("pillow", "torch", "torchvision"))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {libraries}")
    print(f"Median of {repeats} (fastest to slowest)")
    base = copy(folder, scratch / "base", per_class, 1)
    rival = report("ImageFolder, two workers", [measure(base, None) for _ in range(repeats)])
    ours = measure_product("mclsearch", base, scratch, repeats)
    print(f"Speed-up: {rival.seconds / ours[0].seconds:.1f}× first, {rival.seconds / ours[1].seconds:.1f}× cached")
    if scale:
        tenfold = measure_product("ten times", copy(folder, scratch / "tenfold", per_class, 10), scratch, repeats)
        for name, small, large in zip(("first", "cached"), ours, tenfold, strict=True):
            print(
                f"Growth, {name}: {large.seconds / small.seconds:.1f}× time, "
                f"{large.gigabytes / small.gigabytes:.1f}× memory"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--per-class", type=int, help="use only this many files of each class and split")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-scale", action="store_true", help="leave out the run with ten times the files")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child is None:
        with TemporaryDirectory() as scratch:
            compare(arguments.folder, Path(scratch), arguments.per_class, arguments.repeats, not arguments.no_scale)
    elif arguments.child:
        print(json.dumps(load_with_product(arguments.folder, Path(arguments.child))))
    else:
        print(json.dumps(load_with_torchvision(arguments.folder)))


if __name__ == "__main__":
    main()
