"""Starting a private Ray that reaches nothing but loopback, or joining the user's cluster."""

import json
import logging
import os
import secrets
import signal
import site
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from mclsearch.cluster.janitor import scratch_folder
from mclsearch.cluster.shipping import packed
from trainables.errors import InputError

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "5",
    # The store and the study are the truth, so Tune's own snapshots would only cost time.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    # The executor limits the trials itself, since the limit moves with the cluster.
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
# glibc would hand each step's activations back to the system, and fault them in again for the next.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""Set by ``ray job submit``."""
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


def submitted_to(out: Path) -> str | None:
    """The cluster's address, if this process is a Ray job."""
    if _JOB not in os.environ:
        return None
    if "working_dir" in _job_environment() and out.is_relative_to(Path.cwd()):
        raise InputError(
            "out= lies in the job's working directory, which Ray deletes. Give an absolute path on a disk that lasts."
        )
    return os.environ.get("RAY_ADDRESS", "auto")


@contextmanager
def connected(address: str | None, cpus: int, gpus: int, files: Mapping[str, Path] | None = None) -> Iterator[Path]:
    """Ray, running, with a scratch folder. Whatever this starts, it ends. A cluster's workers get ``files``."""
    if address and address != "auto":
        _knock(address)
    with scratch_folder() as scratch:
        private = {} if address else private_environment(scratch)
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
            options = _joining(address, files or {}, scratch) if address else _starting(cpus, gpus, scratch)
            terminate = signal.getsignal(signal.SIGTERM)
            # Ray would publish the command line, with any credentials in it, to all who use the cluster.
            unnamed = mock.patch("ray._private.utils.get_entrypoint_name", lambda: "mclsearch")
            try:
                try:
                    with _environment(home), unnamed:
                        ray.init(address or "local", logging_level=logging.CRITICAL, log_to_driver=False, **options)
                except (ConnectionError, ValueError, RuntimeError) as error:
                    if not address:
                        raise
                    raise InputError(
                        f"Cannot join cluster={address}: {error}. Run this on one of its nodes, with its Ray and "
                        "Python versions and its token, or through `ray job submit`."
                    ) from None
                if threading.current_thread() is threading.main_thread():
                    signal.signal(signal.SIGTERM, terminate)
                yield scratch
            finally:
                ray.shutdown()


def _starting(cpus: int, gpus: int, scratch: Path) -> dict[str, Any]:
    resources = {"num_cpus": cpus, "num_gpus": gpus, "object_store_memory": 2**27}
    return resources | {"include_dashboard": False, "_temp_dir": str(scratch)}


def _joining(address: str, files: Mapping[str, Path], scratch: Path) -> dict[str, Any]:
    # Ray refuses what a job's own environment sets too.
    environment: dict[str, Any] = {"env_vars": {name: _MALLOC[name] for name in _MALLOC.keys() - os.environ.keys()}}
    if files and "py_modules" not in _job_environment():
        environment["py_modules"] = packed(files, scratch / "code")
    return {"runtime_env": environment}


def _knock(address: str) -> None:
    """Ray would try an address at which nothing listens for minutes."""
    remedy = "Give auto, or the HOST:PORT that `ray start --head` printed. From outside, use `ray job submit`."
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not parts.port:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise InputError(f"cluster is not the address of a Ray head. {remedy}") from None
    except OSError as error:
        raise InputError(f"Cannot join cluster={address}: {error.strerror or error}. {remedy}") from None


def _job_environment() -> dict[str, Any]:
    return dict(json.loads(os.environ.get(_JOB, "{}")).get("runtime_env") or {})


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
