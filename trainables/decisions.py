"""Pipelines whose later stages depend on the results of earlier ones."""

from collections.abc import Callable, Mapping

from trainables.stage import Stage

Results = Callable[[Stage], Mapping[str, float] | None]
"""A stage's metrics, if it is trained."""


def decided(last: Stage, results: Results) -> tuple[Stage, list[float]]:
    """The pipeline with every decision taken that the results allow, and each one's pivot, in order."""
    pivots: list[float] = []
    new: dict[str, Stage] = {}
    if not last.open_decisions:
        return last, pivots
    for key, stage in last.lineage.items():
        stage = stage.with_parents(lambda parent: new[parent.key])
        if stage.open_decisions == (stage,) and all(results(parent) is not None for parent in stage.parents):
            stage, pivot = stage.decide(lambda parent: results(parent) or {})
            pivots.append(pivot)
        new[key] = stage
    return new[last.key], pivots
