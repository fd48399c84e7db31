"""The exact search of a threshold. It acts only through decisions, so its range falls into a few intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from mclsearch.config.ranges import EVERY, Choice
from mclsearch.config.request import Params
from mclsearch.search.record import Span
from mclsearch.search.scheduler import Goal, Outcome, Scheduler
from mclsearch.search.space import Space
from trainables.decisions import decided
from trainables.stage import Stage
from trainables.store import Manifest

Recall = Callable[[str], Manifest | None]
"""What a stage once reported, whether or not its weights are still stored."""


@dataclass
class _Tree:
    """The decisions for one setting of the other keys that they depend on."""

    params: Params
    spans: list[Span] = field(default_factory=list)
    waiting: int = 0


class Thresholds:
    """Trains what the decisions need, and cuts the range at every pivot that falls inside an interval."""

    def __init__(self, space: Space, name: str, scheduler: Scheduler, recall: Recall) -> None:
        self._space, self._name, self._scheduler, self._recall = space, name, scheduler, recall
        self._range = space.ranges[name]
        self._trees: dict[str, _Tree] = {}

    @property
    def spans(self) -> list[Span]:
        return [span for tree in self._trees.values() if not tree.waiting for span in tree.spans]

    def spans_for(self, params: Params) -> list[Span] | None:
        """The intervals in order; or None, while their stages are in training. Empty if nothing is decided."""
        if not (root := self._root(params)):
            return []
        if root not in self._trees:
            others = (name for name in params if name != self._name)
            deciding = {name: params[name] for name in others if self._changes(params, name, root)}
            self._trees[root] = tree = _Tree(params)
            self._explore(tree, deciding, 0, math.inf)
        tree = self._trees[root]
        return None if tree.waiting else sorted(tree.spans, key=lambda span: span.low)

    def identity(self, params: Params) -> str:
        """Equal for candidates that train the same stages."""
        return decided(self._space.stage(params), self._results)[0].key

    def _explore(self, tree: _Tree, deciding: Params, low: float, high: float) -> None:
        if (value := self._middle(low, high)) is None:
            return
        last, pivots = decided(self._space.stage(tree.params | {self._name: value}).open_decisions[-1], self._results)
        span = Span(params=deciding, low=low, high=None if high == math.inf else high, value=value, decisions=last.key)
        if cut := next((pivot for pivot in pivots if low < pivot < high), None):
            self._explore(tree, deciding, low, cut)
            self._explore(tree, deciding, cut, high)
        elif not last.open_decisions:
            tree.spans.append(span)
        else:

            def settle(outcome: Outcome) -> None:
                if outcome.error:
                    tree.spans.append(span)  # Its candidate needs the same stage, and reports the failure.
                else:
                    self._explore(tree, deciding, low, high)
                tree.waiting -= 1

            tree.waiting += 1
            needed = [parent for parent in last.open_decisions[0].parents if self._results(parent) is None]
            self._scheduler.add(Goal(needed[-1], settle))

    def _middle(self, low: float, high: float) -> float | None:
        """The value of the range that stands for [low, high), if it has any there."""
        allowed = self._range
        if isinstance(allowed, Choice):
            inside = [float(value) for value in allowed.values if isinstance(value, float) and low <= value < high]
            return min(inside, key=lambda value: abs(value - _centre(low, high)), default=None)
        if low > allowed.high or high <= allowed.low:
            return None
        start, end = max(low, allowed.low), high if allowed == EVERY else min(high, allowed.high)
        middle = _centre(start, end)
        rounded = (float(f"{middle:.{digits}g}") for digits in range(3, 18))
        return next(value for value in rounded if abs(value - middle) <= (middle - start) / 100)

    def _root(self, params: Params) -> str | None:
        open_decisions = self._space.stage(params | {self._name: 0}).open_decisions
        return open_decisions[-1].key if open_decisions else None

    def _changes(self, params: Params, name: str, root: str) -> bool:
        return any(self._root(params | {name: value}) != root for value in self._space.ranges[name].examples[:4])

    def _results(self, stage: Stage) -> dict[str, float] | None:
        manifest = self._scheduler.manifests.get(stage.key) or self._recall(stage.key)
        return manifest.metrics if manifest else None


def _centre(low: float, high: float) -> float:
    """An interval with no end has no middle, so twice its start stands for it."""
    return (low + high) / 2 if high < math.inf else 2 * low
