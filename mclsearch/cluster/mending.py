"""Changes to Tune that it has no option for. They rest on its private parts, which is why Ray's version is pinned."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial


def surviving_memory_kills() -> AbstractContextManager[object]:
    """Tune would end the whole run on the error with which Ray reports a worker that it killed to free memory."""
    failed = RayActorManager._actor_task_failed

    def as_lost(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        failed(manager, tracked_actor_task, RayActorError() if isinstance(exception, OutOfMemoryError) else exception)

    return mock.patch.object(RayActorManager, "_actor_task_failed", as_lost)


def keeping_workers(count: int) -> AbstractContextManager[object]:
    """A worker takes seconds to start. Tune would keep only one idle, and end one that is starting if another is idle.

    All trials must ask for the same resources, or idle workers would block them.
    """
    reuse = TuneController._maybe_reuse_cached_actor

    def reuse_unless_starting(controller: TuneController, trial: Trial) -> bool:
        cache, resources = controller._actor_cache, trial.placement_group_factory
        cache.increase_max(resources, max(0, count + 1 - cache.total_max_objects))
        own = controller._trial_to_actor.get(trial)
        starting = own and trial not in controller._resetting_trials and controller._actor_manager.is_actor_started(own)
        return not starting and reuse(controller, trial)

    return (
        mock.patch.object(TuneController, "_maybe_reuse_cached_actor", reuse_unless_starting)
        if count
        else nullcontext()
    )
