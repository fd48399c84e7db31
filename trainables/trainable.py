"""Any stage as a Ray Tune trainable. No other module of this package needs Ray."""

import os
import socket
import time
import traceback
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import torch
from ray import cloudpickle, tune

from trainables import gpu
from trainables.code import code_digest
from trainables.errors import DivergedError, RunError
from trainables.job import Job
from trainables.report import Report
from trainables.stage import Stage
from trainables.store import DamagedError, Manifest, Store

_STEP_SECONDS = 1.0


@dataclass(frozen=True, repr=False)
class Assignment:
    stage: Stage
    manifests: dict[str, Manifest]
    store: Store
    watched: bool
    """Whether it may be pruned, so that it must report after every epoch."""


class StageTrainable(tune.Trainable):
    """Tune may run ``setup`` twice and never retries ``reset_config``, so the work starts in the first ``step``."""

    _running: Generator[None, None, Manifest] | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpu"], "GPU": config["gpu"]}])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def cleanup(self) -> None:
        if self._running:
            with suppress(RunError):  # Without its checkpoint a stopped stage merely starts again.
                self._running.close()
        self._running = None
        vars(self).pop("_job", None)
        gpu.release()

    def step(self) -> dict[str, Any]:
        try:
            report = self._advance()
        except DivergedError as error:
            report = Report(failure="diverged", error=str(error))
        except DamagedError as error:
            report = Report(failure="damaged", error=str(error))
        except RunError as error:
            report = Report(failure="fatal", error=f"On {socket.gethostname()}: {error}")
        except Exception as error:  # A user's network may raise anything, and that fails only what needs it.
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})"
            report = Report(failure="memory" if gpu.is_exhausted(error) else "error", error=cause)
        return {"report": report.model_dump_json(), "done": bool(report.manifest or report.failure)}

    def _advance(self) -> Report:
        running = self._running or self._start()
        until, manifest = time.monotonic() + (0 if self._watched else _STEP_SECONDS), None
        try:
            while True:
                next(running)
                self._pauses += 1
                if time.monotonic() >= until:
                    break
        except StopIteration as end:
            manifest = end.value
        scores = tuple(epoch["score"] for epoch in self._job.curve)
        seconds = time.monotonic() - self._started
        epoch = len(scores) or self._pauses
        return Report(epoch=epoch, scores=scores, seconds=seconds, manifest=manifest, gpu_memory=gpu.used_share())

    def _start(self) -> Generator[None, None, Manifest]:
        # First, since unpickling opens the store, and S3 looks for credentials in the home folder.
        if home := self.config["home"]:
            os.environ["HOME"] = home
        assignment: Assignment = cloudpickle.loads(bytes.fromhex(self.config["assignment"]))
        stage = assignment.stage
        if any(code_digest(step.modules) != step.code for step in stage.lineage.values()):
            raise RunError(
                "A worker's code differs from the driver's. If you edited it during the search, run the command "
                "again; on a cluster, install the same version on every node."
            )
        torch.set_num_threads(self.config["cpu"])
        # The session's folder is this node's own, and goes when Ray's files do.
        context = ray.get_runtime_context()
        assignment.store.copies = Path(context.get_temp_dir(), context.get_session_name(), "mclsearch")
        device = "cuda" if self.config["gpu"] and torch.cuda.is_available() else "cpu"
        self._job = Job(stage, assignment.store, assignment.manifests, device)
        self._watched, self._pauses, self._started = assignment.watched, 0, time.monotonic()
        self._running = self._job.run()
        return self._running
