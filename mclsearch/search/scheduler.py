"""Which stage runs next. It hands out only stages whose parents are stored, so no worker waits on another."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from mclsearch.search.record import StageRecord
from trainables.errors import RunError
from trainables.job import as_decided, parent_digests
from trainables.report import Report
from trainables.stage import Stage
from trainables.store import Manifest

Find = Callable[[str, Mapping[str, str]], Manifest | None]
_ATTEMPTS = 4


@dataclass(frozen=True)
class Outcome:
    state: Literal["complete", "pruned", "failed"]
    stages: tuple[StageRecord, ...]
    metrics: dict[str, float] = field(default_factory=dict)
    scores: tuple[float, ...] = ()
    error: str = ""
    retry: bool = False


@dataclass(eq=False)
class Goal:
    """A last stage that somebody wants: a candidate, a finalist on one seed, or a final model."""

    stage: Stage
    """Replaced whenever results decide more of it."""
    settle: Callable[[Outcome], None]
    should_stop: Callable[[tuple[float, ...]], bool] | None = None


class Scheduler:
    """An executor calls ``next``, runs what it gets, and passes on each ``report``, until ``is_over``."""

    def __init__(self, find: Find, workers: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._find, self.workers, self.clock = find, workers, clock
        self.spare = 0
        """How many stages the executor takes beyond its workers, as the demand that an autoscaler sees."""
        self.refill: Callable[[], None] = lambda: None
        """Called whenever there may be room for more goals."""
        self.wanted: Callable[[Stage], None] = lambda stage: None
        """Hears of each goal's stage before anything is trained for it."""
        self.deadline = float("inf")
        self.last_goals = True
        """Whether no more goals are coming. Then long chains go first, so that all workers end together."""
        self.goals: dict[Goal, None] = {}
        self.manifests: dict[str, Manifest] = {}
        self.running: dict[str, Report] = {}
        self.trained: dict[str, float] = {}
        """The seconds of each stage that ran here."""
        self._uses = 0
        self._ready: dict[str, Stage] = {}
        self._chains: dict[str, int] = {}
        self._waiting: defaultdict[str, dict[Goal, None]] = defaultdict(dict)
        self._failures: dict[str, Report] = {}
        self._attempts: Counter[str] = Counter()
        self._furthest: dict[str, int] = {}
        """The most epochs that a stage had run when it failed."""
        self._epoch_seconds: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])

    def add(self, goal: Goal) -> None:
        self.goals[goal] = None
        self.wanted(goal.stage)
        self._advance(goal)

    def is_over(self) -> bool:
        if self.clock() >= self.deadline:
            return True
        self.refill()
        if self.goals and not self.running and not self._ready:
            raise RunError("Candidates are open, but no stage is running or ready. This is a fault in mclsearch.")
        return not self.goals and not self.running

    def next(self) -> Stage | None:
        while not self.is_over() and self._ready:
            stage = self._ready.pop(max(self._ready, key=self._urgency))
            # Another search on the same store may have finished it meanwhile.
            if self._is_stored(stage):
                self._wake(stage.key)
            elif self._waiting[stage.key]:
                self.running[stage.key] = Report()
                return stage
        return None

    def is_watched(self, stage: Stage) -> bool:
        """Whether the stage may be pruned, which it is only if nothing else needs it."""
        goals = self._waiting[stage.key]
        return bool(goals) and all(goal.should_stop and goal.stage.key == stage.key for goal in goals)

    def report(self, stage: Stage, report: Report) -> bool:
        """Take in a running stage's news. True means that it is over, by itself or because it must now be stopped."""
        key = stage.key
        reached, self.running[key] = self.running.get(key, report).epoch, report
        if report.manifest:
            self.manifests[key] = report.manifest
        elif report.failure:
            self._fail(stage, report, reached)
        elif self.is_watched(stage) and all(g.should_stop and g.should_stop(report.scores) for g in self._waiting[key]):
            for goal in list(self._waiting[key]):
                self._settle(goal, Outcome("pruned", self.records(goal.stage), scores=report.scores))
        else:
            return False
        del self.running[key]
        if not report.failure:
            self.trained[key] = report.seconds
            totals = self._epoch_seconds[stage.kind]
            totals[:] = totals[0] + report.seconds, totals[1] + (stage.epochs if report.manifest else report.epoch)
        self._wake(key)
        return True

    def requeue(self, stage: Stage) -> None:
        """A running stage was stopped through no fault of its own, and goes on when its turn comes."""
        del self.running[stage.key]
        self._wake(stage.key)

    def seconds_for(self, stages: Mapping[str, Stage]) -> float | None:
        """The wall time that training these stages would take, judging by those trained so far."""
        rates = {kind: seconds / max(1, epochs) for kind, (seconds, epochs) in self._epoch_seconds.items()}
        if not rates:
            return None
        usual = sum(rates.values()) / len(rates)
        epochs = {key: stage.epochs - self.running.get(key, Report()).epoch for key, stage in stages.items()}
        return sum(rates.get(stage.kind, usual) * epochs[key] for key, stage in stages.items()) / self.workers

    @property
    def reused(self) -> int:
        """How often a goal has had a stage without training it."""
        held = sum(key in self.manifests for goal in self.goals for key in goal.stage.lineage)
        return max(0, self._uses + held - len(self.trained))

    @property
    def missing(self) -> dict[str, Stage]:
        lineages = (goal.stage.lineage for goal in self.goals)
        return {key: stage for lineage in lineages for key, stage in lineage.items() if key not in self.manifests}

    def _advance(self, goal: Goal) -> None:
        for key, stage in goal.stage.lineage.items():
            if failure := self._failures.get(key):
                retry = failure.failure != "diverged"
                self._settle(goal, Outcome("failed", self.records(goal.stage), error=failure.error, retry=retry))
                return
            if key in self.manifests or not all(parent.key in self.manifests for parent in stage.parents):
                continue
            if stage.undecided:
                goal.stage = as_decided(goal.stage, self.manifests)
                self.wanted(goal.stage)
                self._advance(goal)
                return
            if key in self._ready or key in self.running or not self._is_stored(stage):
                self._waiting[key][goal] = None
                if key not in self.running:
                    self._ready[key] = stage
                    self._chains[key] = sum(key in later.lineage for later in goal.stage.lineage.values())
        if last := self.manifests.get(goal.stage.key):
            scores = tuple(epoch["score"] for epoch in last.curve)
            self._settle(goal, Outcome("complete", self.records(goal.stage), last.metrics, scores))

    def _is_stored(self, stage: Stage) -> bool:
        if found := self._find(stage.key, parent_digests(stage, self.manifests)):
            self.manifests[stage.key] = found
        return found is not None

    def _wake(self, key: str) -> None:
        for goal in self._waiting.pop(key, {}):
            if goal in self.goals:
                self._advance(goal)

    def _settle(self, goal: Goal, outcome: Outcome) -> None:
        del self.goals[goal]
        self._uses += sum(bool(stage.seconds) for stage in outcome.stages)
        for key in goal.stage.lineage:
            self._waiting.get(key, {}).pop(goal, None)
        goal.settle(outcome)

    def _fail(self, stage: Stage, report: Report, reached: int) -> None:
        if report.failure == "fatal":
            raise RunError(report.error)
        # A long stage on pre-emptible machines loses many workers, so only attempts that get no further count.
        if reached > self._furthest.get(stage.key, 0):
            self._furthest[stage.key], self._attempts[stage.key] = reached, 0
        self._attempts[stage.key] += 1
        if report.failure in ("diverged", "error") or self._attempts[stage.key] >= _ATTEMPTS:
            self._failures[stage.key] = report
        elif report.failure == "damaged":
            # Look at everything again: the damaged parent is then missing, and so is what needs it.
            self.manifests.clear()
            self._ready.clear()
            for goal in list(self.goals):
                self._advance(goal)

    def _urgency(self, key: str) -> int:
        """Ties go to what became ready first. While goals keep coming, short chains go first: scores guide them."""
        return self._chains[key] if self.last_goals else -self._chains[key]

    def records(self, last: Stage) -> tuple[StageRecord, ...]:
        return tuple(
            StageRecord(
                key=key,
                kind=stage.kind,
                parents=tuple(parent.key for parent in stage.parents),
                seconds=(self.manifests.get(key) or self.running.get(key, Report())).seconds,
            )
            for key, stage in last.lineage.items()
        )
