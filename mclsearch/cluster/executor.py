"""The scheduler's stages as Ray Tune trials: one trial runs one stage, once."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from mclsearch.search.scheduler import Scheduler
from trainables.report import Report
from trainables.stage import Stage
from trainables.store import Store
from trainables.trainable import Assignment, StageTrainable


class Executor(Searcher):
    def __init__(
        self, scheduler: Scheduler, store: Store, cpu: int, gpu: float, tick: Callable[[], None], private: bool
    ) -> None:
        super().__init__()
        self._scheduler, self._store, self._cpu, self._gpu, self._tick = scheduler, store, cpu, gpu, tick
        self._environment = {"HOME": str(Path.home())} if private else {}
        self._stages: dict[str, Stage] = {}
        self._error: Exception | None = None

    def run(self, scratch: Path) -> None:
        for name in ("ray", "ray.tune", "ray.air", "ray.train"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"):
            tune.run(
                StageTrainable,
                search_alg=self,
                scheduler=_Pruning(self),
                stop=_Ending(self),
                num_samples=-1,
                max_concurrent_trials=self._scheduler.workers,
                resources_per_trial={"cpu": self._cpu, "gpu": self._gpu},
                reuse_actors=True,
                storage_path=str(scratch / "tune"),
                trial_dirname_creator=lambda trial: trial.trial_id,
                raise_on_failed_trial=False,
                verbose=0,
            )
        if self._error:
            raise self._error

    def suggest(self, trial_id: str) -> Any:
        with self._guard():
            if stage := self._scheduler.next():
                self._stages[trial_id] = stage
                # Hexadecimal text, because Tune copies, flattens and prints whatever a configuration holds.
                return {"assignment": cloudpickle.dumps(self._assignment(stage)).hex()}
            if not self._scheduler.is_over():
                return None
        return Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if stage := self._stages.get(trial_id):
            lost = Report(failure="lost", error=f"{stage.kind} kept losing its worker, which may be out of memory.")
            self.hear(trial_id, lost if error or not result else Report.model_validate_json(result["report"]))

    def hear(self, trial_id: str, report: Report) -> bool:
        """Pass on a report, and say whether its stage is over."""
        with self._guard():
            if not self._scheduler.report(self._stages[trial_id], report):
                return False
        del self._stages[trial_id]
        return True

    def must_stop(self) -> bool:
        with self._guard():
            self._tick()
        return bool(self._error) or self._scheduler.clock() >= self._scheduler.deadline

    def _assignment(self, stage: Stage) -> Assignment:
        known = self._scheduler.manifests
        manifests = {key: known[key].model_copy(update={"curve": []}) for key in stage.lineage if key in known}
        device, watched = "cuda" if self._gpu else "cpu", self._scheduler.is_watched(stage)
        return Assignment(stage, manifests, self._store, self._cpu, device, watched, self._environment)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Tune would blame a trial for the driver's error and go on, so keep it until Tune has stopped."""
        try:
            yield
        except Exception as error:
            self._error = self._error or error


class _Pruning(FIFOScheduler):
    """A searcher could stop a trial only one epoch late."""

    def __init__(self, executor: Executor) -> None:
        super().__init__()
        self._executor = executor

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        over = self._executor.hear(trial.trial_id, Report.model_validate_json(result["report"]))
        return TrialScheduler.STOP if over else TrialScheduler.CONTINUE


class _Ending(tune.Stopper):
    _executor: Executor | None = None

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its stopper into a snapshot that nothing reads.

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return bool(self._executor and self._executor.must_stop())
