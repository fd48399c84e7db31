"""A scratch folder that goes when its command does, even by SIGKILL, along with the processes that write to it.

Most of a private Ray dies with its driver, but its agents would spend a minute trying to report that death.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_LONGEST_FOLDER = 16
"""Ray's sockets lie deep in its temporary folder, and a socket's path is limited to about 100 bytes."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    short = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_FOLDER else "/tmp"
    folder = tempfile.mkdtemp(prefix="mcl", dir=short)
    # The janitor waits for its input to close. In a session of its own, it is spared what the command's group gets.
    command = [sys.executable, "-P", __file__, folder, str(os.getpid())]
    janitor = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield Path(folder)
    finally:
        # Not only by closing: a fork of this process would hold the pipe open.
        janitor.communicate(b"\n")


def _writers(folder: Path, driver: int) -> Iterator[psutil.Process]:
    """Ray's processes log to the folder. Somebody who only reads a log is left alone."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            written = (file.path for file in process.open_files() if getattr(file, "mode", "r") != "r")
            if process.pid != driver and any(Path(file).is_relative_to(folder) for file in written):
                yield process


def _sweep(folder: Path, driver: int) -> None:
    sys.stdin.readline()
    while writers := list(_writers(folder, driver)):
        for process in writers:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _sweep(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
