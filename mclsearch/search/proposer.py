"""Proposing candidates: Optuna samples, and each teacher that is paid for gets several cheap settings.

A new teacher is first tried with one student. The leading teacher gets its other students at once. The budget keeps
room for those of the rest, which come when it has no room for another teacher.
"""

import itertools
import math
import random
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import optuna
from optuna.trial import TrialState

from mclsearch.config.options import TuneOptions
from mclsearch.config.request import Params
from mclsearch.search.record import Candidate
from mclsearch.search.space import Space, family
from mclsearch.search.study import direction, distribution, running_trial
from trainables.errors import InputError
from trainables.frozen import digest

LARGEST_GRID = 100_000
_ATTEMPTS = 8
_SAMPLERS = {"tpe": optuna.samplers.TPESampler, "gp": optuna.samplers.GPSampler}


@dataclass
class _Family:
    """Siblings: the candidates that share all but their last stage."""

    pinned: Params
    owed: int
    """How many more it is to get."""
    best: float = -math.inf
    """Its best score, signed so that more is better."""


class Proposer:
    """Samples from a copy of the study in memory, so that the duplicates which it discards are never stored."""

    def __init__(self, space: Space, options: TuneOptions, budget: int, earlier: Sequence[Candidate]) -> None:
        sampler = options.sampler
        self._space, self._axes, self._is_grid = space, space.axes, sampler == "grid"
        # A resumed search is seeded anew, or its sampler would replay its first proposals.
        seed = int(digest([options.seed, len(earlier)])[:8], 16)
        self._random = random.Random(seed)
        with warnings.catch_warnings(action="ignore"):
            # By default they draw at random until ten scores are in, by when a small budget has all been asked for.
            guided = {"n_startup_trials": min(10, max(2, budget // 6))} if sampler in _SAMPLERS else {}
            chosen = _SAMPLERS.get(sampler, optuna.samplers.RandomSampler)(seed=seed, **guided)
        self._study = optuna.create_study(direction=direction(space.metric), sampler=chosen)
        self._distributions = {name: distribution(values) for name, values in space.axes.items()}
        self.siblings = min(6, math.ceil(math.sqrt(budget)))
        """How many candidates each family gets."""
        self._unspent, self._finds_teachers = budget, not self._is_grid
        self._trials: dict[int, int] = {}
        self._seen: set[str] = set()
        self._duplicates: set[tuple[object, ...]] = set()
        self._families: dict[tuple[str, ...], _Family] = {}
        self._tried: set[tuple[str, object]] = set()
        self._leader: _Family | None = None
        self._in_order = self._grid({}, shuffled=False)
        for candidate in earlier:
            self.learn(candidate)

    def learn(self, candidate: Candidate) -> None:
        if (name := self._space.threshold_key) in candidate.params:
            candidate = candidate.model_copy(update={"params": candidate.params | {name: candidate.position or 0}})
        if candidate.number not in self._trials:
            self._study.add_trial(running_trial(candidate, self._axes))
            self._trials[candidate.number] = self._study.get_trials(deepcopy=False)[-1].number
            self._take(candidate.params)
            self._unspent -= 1
        if candidate.state != "open":
            self._study.tell(self._trials.pop(candidate.number), *self._lesson(candidate))
        if candidate.score is not None:
            own = self._families[self._identity(self._space.first | candidate.params)[1]]
            score = self._space.metric.sign * candidate.score
            if not self._leader or score > self._leader.best:
                # A sampler never repeats a continuous value, so it would not return to the best teacher by itself.
                self._leader, own.owed = own, max(own.owed, self.siblings // 2)
            own.best = max(own.best, score)

    @property
    def is_exploring(self) -> bool:
        """Whether the sampler still finds new teachers, and the budget has room for one."""
        return self._finds_teachers and self._unspent > sum(each.owed for each in self._families.values())

    def propose(self) -> Params | None:
        """Values for every searched key that give a new candidate, or None if the space is exhausted."""
        params = next(filter(self._is_new, self._in_order), None) if self._is_grid else self._sampled()
        if params is not None:
            self._take(params)
        return params

    def _lesson(self, candidate: Candidate) -> tuple[float | None, TrialState]:
        """GP ignores pruned trials and TPE failed ones, so each would come back to where those lie."""
        if candidate.score is not None:
            return candidate.score, TrialState.COMPLETE
        if candidate.state == "pruned":
            return (max if self._space.metric.maximise else min)(candidate.scores), TrialState.COMPLETE
        return None, TrialState.FAIL if candidate.retry else TrialState.PRUNED

    def _take(self, params: Params) -> None:
        key, upstream = self._identity(params := self._space.first | params)
        if upstream not in self._families:
            self._families[upstream] = self._family(params)
        if key not in self._seen:
            self._families[upstream].owed = max(0, self._families[upstream].owed - 1)
        self._tried |= set(params.items())
        self._seen.add(key)

    def _family(self, params: Params) -> _Family:
        try:
            pinned = {name: params[name] for name in params if self._space.effect(params, name) != "last stage"}
        except InputError:
            pinned = params
        return _Family(pinned, self.siblings if len(pinned) < len(params) else 0)

    def _sampled(self) -> Params | None:
        if self._leader and (params := self._sibling(self._leader)):
            return params
        if self.is_exploring:
            if params := self._scout():
                return params
            self._finds_teachers = False
        ranked = sorted(self._families.values(), key=lambda each: (-each.best, -each.owed))
        return next(filter(None, map(self._sibling, ranked)), None) or self._draw({})

    def _sibling(self, family: _Family) -> Params | None:
        params = self._draw(family.pinned) if family.owed else None
        if params is None:
            family.owed = 0
        return params

    def _scout(self) -> Params | None:
        """A candidate with a new teacher. Before any score, prefer values that no candidate has."""
        sampled = (self._sample({}) for _ in range(2 * _ATTEMPTS))
        fresh = (each for each in sampled if self._is_new(each) and self._identity(each)[1] not in self._families)
        if self._leader:
            return next(fresh, None)
        return max(fresh, key=lambda params: len(params.items() - self._tried), default=None)

    def _draw(self, pinned: Params) -> Params | None:
        sampled = (self._sample(pinned) for _ in range(_ATTEMPTS))
        return next(filter(self._is_new, itertools.chain(sampled, self._grid(pinned, shuffled=True))), None)

    def _sample(self, pinned: Params) -> Params:
        self._study.enqueue_trial(pinned)
        trial = self._study.ask(self._distributions)
        self._study.tell(trial, state=TrialState.FAIL)
        return {name: trial.params[name] for name in self._distributions}

    def _grid(self, pinned: Params, shuffled: bool) -> Iterator[Params]:
        """Every point with these values pinned; in a space too large to list, many random ones."""
        free = {name: values for name, values in self._axes.items() if name not in pinned}
        axes = {name: values.points for name, values in free.items() if values.points}
        if len(axes) < len(free) or math.prod(map(len, axes.values())) > LARGEST_GRID:
            for _ in range(1000):
                drawn = {name: self._random.choice(axis) for name, axis in axes.items()}
                yield self._sample(pinned | drawn)
            return
        points = list(itertools.product(*axes.values()))
        if shuffled:
            self._random.shuffle(points)
        for point in points:
            values = pinned | dict(zip(axes, point, strict=True))
            yield {name: values[name] for name in self._axes}

    def _is_new(self, params: Params) -> bool:
        point = tuple(params.values())
        if point not in self._duplicates and self._identity(params)[0] in self._seen:
            self._duplicates.add(point)
        return point not in self._duplicates

    def _identity(self, params: Params) -> tuple[str, tuple[str, ...]]:
        try:
            stage = self._space.stage(params)
        except InputError:
            return digest(params), ()
        return stage.key, family(stage)
