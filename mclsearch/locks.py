"""Whether a search or a final training is running, and what it still needs in the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from trainables.errors import InputError

if TYPE_CHECKING:
    from trainables.stage import Stage

WANTED = ".wanted"
"""While a search or a final training is unfinished, this lists what it needs in the store, for ``clean``."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a search or a model for one command. The system releases the lock if the command is killed."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except filelock.Timeout:
        raise InputError(f"{folder.name} is running already. Wait for it, or give another name.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give another out=.") from None
    try:
        yield
    finally:
        lock.release()


def want(folder: Path, stage: "Stage") -> None:
    with (folder / WANTED).open("a") as file:
        print("", *stage.setup.data.fingerprints, *stage.lineage, file=file)


def is_running(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / ".lock", timeout=0):
            return False
    except filelock.Timeout:
        return True
