"""An executor on a simulated clock, for estimates, tests and benchmarks of the search itself."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence

from mclsearch.search.scheduler import Find, Scheduler
from trainables.job import parent_digests
from trainables.report import Report
from trainables.stage import Stage
from trainables.store import Manifest


class Simulation:
    """``seconds`` gives a stage's whole duration, and ``scores`` its validation score after each epoch.

    ``result`` makes up any other metric that a decision reads.
    """

    def __init__(
        self,
        workers: int,
        seconds: Callable[[Stage], float],
        scores: Callable[[Stage], Sequence[float]],
        find: Find = lambda key, parents: None,
        result: Callable[[], float] = float,
    ) -> None:
        self.now = 0.0
        self.scheduler = Scheduler(find, workers, clock=lambda: self.now)
        self.started: list[Stage] = []
        self._seconds, self._scores, self._result = seconds, scores, result

    def run(self) -> float:
        """Run until the scheduler has no more, and return the time."""
        scheduler, order = self.scheduler, itertools.count()
        events: list[tuple[float, int, Stage, Sequence[float], int]] = []

        def go_on(stage: Stage, scores: Sequence[float], done: int) -> None:
            epoch = done + 1 if scheduler.is_watched(stage) else len(scores)
            due = self.now + self._seconds(stage) * (epoch - done) / len(scores)
            heapq.heappush(events, (due, next(order), stage, scores, epoch))

        while True:
            while len(events) < scheduler.workers and (stage := scheduler.next()):
                self.started.append(stage)
                go_on(stage, self._scores(stage), 0)
            if scheduler.is_over():
                return self.now
            self.now, _, stage, scores, epoch = heapq.heappop(events)
            manifest = self._manifest(stage, scores) if epoch == len(scores) else None
            seconds = self._seconds(stage) * epoch / len(scores)
            report = Report(epoch=epoch, scores=tuple(scores[:epoch]), seconds=seconds, manifest=manifest)
            if not scheduler.report(stage, report):
                go_on(stage, scores, epoch)

    def _manifest(self, stage: Stage, scores: Sequence[float]) -> Manifest:
        return Manifest.model_construct(
            key=stage.key,
            attempt="",
            digest="simulated",
            parents=parent_digests(stage, self.scheduler.manifests),
            metrics=defaultdict(self._result, score=scores[-1]),
            curve=[{"score": score} for score in scores],
            seconds=self._seconds(stage),
        )
