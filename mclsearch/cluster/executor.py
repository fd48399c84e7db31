"""The scheduler's stages as Ray Tune trials: one trial runs one stage, once."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from mclsearch.cluster.mending import keeping_workers, surviving_memory_kills
from mclsearch.cluster.placement import Placement
from mclsearch.cluster.preflight import Preflight
from mclsearch.search.scheduler import Scheduler
from trainables.report import Report
from trainables.stage import Stage
from trainables.store import Store
from trainables.trainable import Assignment, StageTrainable


class Executor(Searcher):
    """``preflight`` is None on a private Ray, whose only node is the driver's."""

    def __init__(
        self,
        scheduler: Scheduler,
        store: Store,
        placement: Placement,
        preflight: Preflight | None,
        tick: Callable[[], None],
    ) -> None:
        super().__init__()
        self._scheduler, self._store, self._tick = scheduler, store, tick
        self._placement, self._preflight = placement, preflight
        self._home = "" if preflight else str(Path.home())
        self._trials: dict[str, tuple[Stage, float]] = {}
        """The stage of each trial, with its share of a GPU."""
        self._error: Exception | None = None

    def run(self, scratch: Path) -> None:
        for name in ("ray", "ray.tune", "ray.air", "ray.train"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        if self._preflight:
            self._preflight.finish()
        # On a cluster others want the room, and on a GPU the next stage may ask for another share.
        kept = 0 if self._preflight or self._placement.gpu else self._placement.workers
        with warnings.catch_warnings(action="ignore"), surviving_memory_kills(), keeping_workers(kept):
            tune.run(
                StageTrainable,
                search_alg=self,
                scheduler=_Pruning(self),
                stop=_Ending(self),
                callbacks=[_Silence()],
                num_samples=-1,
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
            workers, offered = self._placement.workers, self._placement.offered
            self._scheduler.workers, self._scheduler.spare = workers, offered - workers
            if len(self._trials) >= offered:
                return None
            if stage := self._scheduler.next():
                self._trials[trial_id] = stage, (gpu := self._placement.share(stage.key))
                # Hexadecimal text, because Tune copies, flattens and prints whatever a configuration holds.
                assignment = cloudpickle.dumps(self._assignment(stage)).hex()
                return {"assignment": assignment, "cpu": self._placement.cpu, "gpu": gpu, "home": self._home}
            if not self._scheduler.is_over():
                return None
        return Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if trial_id in self._trials:
            kind = self._trials[trial_id][0].kind
            lost = Report(failure="lost", error=f"{kind} kept losing its worker, which may be out of memory.")
            self.hear(trial_id, lost if error or not result else Report.model_validate_json(result["report"]))

    def hear(self, trial_id: str, report: Report) -> bool:
        """Pass on a report, and say whether its trial is over."""
        stage, gpu = self._trials[trial_id]
        with self._guard():
            if report.failure and self._preflight:
                self._preflight.finish()  # A node that has just joined may be to blame, and not the stage.
            if self._placement.must_move(stage.key, gpu, report):
                self._scheduler.requeue(stage)
            elif not self._scheduler.report(stage, _explained(stage, report)):
                return False
        del self._trials[trial_id]
        return True

    def must_stop(self) -> bool:
        with self._guard():
            self._tick()
            if self._preflight:
                self._preflight.look()
        return bool(self._error) or self._scheduler.clock() >= self._scheduler.deadline

    def _assignment(self, stage: Stage) -> Assignment:
        known = self._scheduler.manifests
        manifests = {key: known[key].model_copy(update={"curve": []}) for key in stage.lineage if key in known}
        return Assignment(stage, manifests, self._store, self._scheduler.is_watched(stage))

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Tune would blame a trial for the driver's error and go on, so keep it until Tune has stopped."""
        try:
            yield
        except Exception as error:
            self._error = self._error or error


def _explained(stage: Stage, report: Report) -> Report:
    if report.failure != "memory":
        return report
    remedy = f"{stage.kind} runs out of memory with no neighbour to remove. Lower its batch or its width."
    return Report(failure="error", error=f"{remedy} {report.error}")


class _Pruning(FIFOScheduler):
    """A searcher could stop a trial only one epoch late."""

    def __init__(self, executor: Executor) -> None:
        super().__init__()
        self._executor = executor

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        over = self._executor.hear(trial.trial_id, Report.model_validate_json(result["report"]))
        return TrialScheduler.STOP if over else TrialScheduler.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        """Drop finished trials. Tune would keep them all, search them at every step, and write them out at its end."""
        trials = tune_controller.get_trials()
        for finished in [each for each in trials if each.status == Trial.TERMINATED]:
            trials.remove(finished)
            for name in ("_stopped_trials", "_trials_to_cache"):
                getattr(tune_controller, name, set()).discard(finished)


class _Silence(TrialProgressCallback):
    """In place of Tune's own, which holds on to every trial."""

    def on_trial_result(self, *_: Any, **__: Any) -> None:
        pass

    on_trial_complete = on_trial_error = on_trial_result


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
