"""How much each searched key matters."""

import statistics
from collections.abc import Sequence
from typing import Any

from mclsearch.config.keys import Value
from mclsearch.search.record import Record

_MOST_GROUPS = 16


def importances(record: Record) -> dict[str, float]:
    """The share of the scores' variance that each key explains alone, less what chance would (ε² of a one-way ANOVA).

    Optuna's PED-ANOVA looks only at ranks, and its fANOVA takes seconds. This agrees with the plots beside it.
    """
    ranking = [candidate for candidate in record.leaderboard if not candidate.control]
    total = _squares([candidate.metrics["score"] for candidate in ranking])
    shares = {}
    for name in record.header.definition.ranges:
        groups = _groups([(each.params[name], each.metrics["score"]) for each in ranking if name in each.params])
        scores = [score for group in groups for score in group]
        if total and 1 < len(groups) <= len(scores) - 2:
            within = sum(map(_squares, groups))
            chance = within * (len(groups) - 1) / (len(scores) - len(groups))
            shares[name] = max(0.0, (_squares(scores) - within - chance) / total)
    return shares


def _groups(pairs: list[tuple[Value, float]]) -> list[list[float]]:
    """Scores by value. Neighbouring numbers are pooled where each has too few scores to tell an effect from noise."""
    values: list[Any] = list(dict.fromkeys(value for value, _ in pairs))
    count = len(values)
    if all(isinstance(value, int | float) for value in values):
        values.sort()
        count = min(count, max(2, len(pairs) // 3), _MOST_GROUPS)
    places = {value: index * count // len(values) for index, value in enumerate(values)}
    groups: list[list[float]] = [[] for _ in range(count)]
    for value, score in pairs:
        groups[places[value]].append(score)
    return groups


def _squares(scores: Sequence[float]) -> float:
    return len(scores) * statistics.pvariance(scores) if scores else 0.0
