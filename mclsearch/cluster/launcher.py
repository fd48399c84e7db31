"""Starting a private Ray that reaches nothing but loopback, or joining the user's cluster."""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trainables.errors import InputError

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "5",
    # The store and the study are the truth, so Tune's own snapshots would only cost time.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
# glibc would hand each step's activations back to the system, and fault them in again for the next.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
_LONGEST_FOLDER = 16
"""Ray's sockets lie deep in its temporary folder, and a socket's path is limited to about 100 bytes."""
_TOKEN = secrets.token_hex(32)
"""One for this process, because Ray keeps the first that it reads."""


def private_environment(folder: Path) -> dict[str, str]:
    """What Ray's processes must find when they start, for none of them to look beyond this machine.

    Ray's head asks cloud metadata addresses who its provider is, even with usage statistics off, unless its home holds
    a bootstrap file. So it gets a home of its own. Workers switch back to the real one before they train.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    private = {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase(), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return private | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN} | _MALLOC


@contextmanager
def connected(address: str | None, cpus: int, gpus: int) -> Iterator[Path]:
    """Ray, running, with a scratch folder. Whatever this starts, it ends."""
    short = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="mcl", dir=short, ignore_cleanup_errors=True) as scratch:
        private = {} if address else private_environment(Path(scratch))
        home = {"HOME": private.pop("HOME")} if private else {}
        with _environment(_QUIET | private):
            import ray

            if ray.is_initialized():
                raise InputError(
                    "Ray is running in this process already. Call ray.shutdown(), and pass cluster= for it."
                )
            if private and ray._private.ray_constants.ENABLE_RAY_CLUSTER:
                raise InputError(
                    "Ray was imported before mclsearch, and would listen beyond this machine. Import it later, or set "
                    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 first."
                )
            local: dict[str, Any] = {
                "num_cpus": cpus,
                "num_gpus": gpus,
                "include_dashboard": False,
                "_temp_dir": scratch,
            }
            local["object_store_memory"] = 2**27
            terminate = signal.getsignal(signal.SIGTERM)
            try:
                with _environment(home):
                    options = {} if address else local
                    ray.init(address or "local", logging_level=logging.CRITICAL, log_to_driver=False, **options)
                if threading.current_thread() is threading.main_thread():
                    signal.signal(signal.SIGTERM, terminate)
            except (ConnectionError, ValueError) as error:
                ray.shutdown()
                if address:
                    raise InputError(f"Cannot join cluster={address}: {error}") from None
                raise
            try:
                yield Path(scratch)
            finally:
                ray.shutdown()


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
