"""Decoded splits on disk, memory-mapped so that all processes on a node share one copy."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache
from itertools import chain
from operator import attrgetter
from pathlib import Path

import numpy as np
import PIL

from trainables.data.dataset import Dataset
from trainables.data.prepare import Prepared, Traced
from trainables.errors import InputError

_ARRAYS = [field.name for field in fields(Traced)]


def stamp(files: Sequence[str]) -> str:
    """A hash that changes with any of the files, and with the code that decodes them."""
    try:
        # The change time gives away an edit that kept the size and restored the modification time.
        stats = map(attrgetter("st_size", "st_mtime_ns", "st_ctime_ns"), map(os.stat, files))
        marks = np.fromiter(chain.from_iterable(stats), np.int64, 3 * len(files))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}. Restore it or remove it.") from error
    listed = os.fsencode("\0".join([_decoder(), *files]))
    return hashlib.sha256(listed + marks.tobytes()).hexdigest()


def cached(slot: Path, version: str, make: Callable[[], Prepared], *, store: bool) -> Prepared:
    """What ``make`` returns, made once for each version. A slot keeps only its latest version."""
    entry = slot / version
    if prepared := _load(entry):
        return prepared
    if not store:
        return make()
    from filelock import FileLock  # Slow to import, and a hit needs no lock.

    try:
        slot.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(slot.with_suffix(".lock")):
            if prepared := _load(entry):
                return prepared
            prepared = make()
            shutil.rmtree(slot, ignore_errors=True)
            _save(prepared, entry)
            return _load(entry) or prepared
    except OSError as error:
        raise InputError(
            f"Decoded data cannot be kept in {slot.parent}: {error.strerror or error}. Free space or change out."
        ) from error


@cache
def _decoder() -> str:
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(code + PIL.__version__.encode()).hexdigest()


def _save(prepared: Prepared, entry: Path) -> None:
    entry.mkdir(parents=True)
    for split, traced in prepared.splits.items():
        for name in _ARRAYS:
            np.save(entry / f"{split}.{name}.npy", getattr(traced, name), allow_pickle=False)
    # Written last: without it, an entry does not exist.
    manifest = {"dataset": prepared.dataset.model_dump(), "splits": list(prepared.splits), "notes": prepared.notes}
    (entry / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")


def _load(entry: Path) -> Prepared | None:
    with suppress(OSError, ValueError, EOFError):  # A missing or damaged entry is made again.
        manifest = json.loads((entry / "manifest.json").read_text(encoding="utf-8"))
        splits = {
            # Copy-on-write: torch wants writable arrays, and no write may reach the file.
            split: Traced(*(np.asarray(np.load(entry / f"{split}.{name}.npy", mmap_mode="c")) for name in _ARRAYS))
            for split in manifest["splits"]
        }
        return Prepared(Dataset(**manifest["dataset"]), splits, manifest["notes"])
    return None
