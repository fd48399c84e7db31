"""Pruning a last stage against its siblings alone, each family in an Optuna study of its own."""

import math
from collections.abc import Sequence

import optuna
from optuna.trial import TrialState

from mclsearch.search.record import Candidate
from mclsearch.search.space import family
from mclsearch.search.study import direction
from trainables.metric import Metric
from trainables.stage import Stage


class Pruner:
    def __init__(self, name: str, metric: Metric) -> None:
        self._name, self._metric = name, metric
        self._studies: dict[tuple[object, ...], optuna.Study] = {}
        self._trials: dict[str, tuple[optuna.Trial, int]] = {}

    def applies(self, stage: Stage) -> bool:
        return self._name != "none" and stage.prunable

    def should_stop(self, stage: Stage, scores: Sequence[float]) -> bool:
        """Judge by the best score so far, since that is the epoch which the stage would keep."""
        trial, reported = self._trials.get(stage.key) or (self._study(stage).ask(), 0)
        stop = False
        for epoch in range(reported + 1, len(scores) + 1):
            trial.report((max if self._metric.maximise else min)(scores[:epoch]), epoch)
            stop = epoch < stage.epochs and trial.should_prune()
        self._trials[stage.key] = trial, max(reported, len(scores))
        return stop

    def learn(self, stage: Stage, candidate: Candidate) -> None:
        """Take in a settled candidate, also one that was stored already or that an earlier invocation trained."""
        if self.applies(stage):
            self.should_stop(stage, candidate.scores)
            state = TrialState.PRUNED if candidate.score is None else TrialState.COMPLETE
            self._study(stage).tell(self._trials.pop(stage.key)[0], candidate.score, state)

    def _study(self, stage: Stage) -> optuna.Study:
        # Schedules of different lengths are at different points after the same epoch.
        rivals = (*family(stage), stage.epochs)
        if rivals not in self._studies:
            # Hyperband draws its brackets from the study's name.
            self._studies[rivals] = optuna.create_study(
                study_name="siblings", direction=direction(self._metric), pruner=self._rule(stage.epochs)
            )
        return self._studies[rivals]

    def _rule(self, epochs: int) -> optuna.pruners.BasePruner:
        # A student dips below its start while the learning rate is high, so nothing is judged in the first half.
        first = math.ceil(epochs / 2)
        if self._name == "median":
            return optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=first)
        if self._name == "hyperband":
            return optuna.pruners.HyperbandPruner(min_resource=first, max_resource=epochs, reduction_factor=2)
        return optuna.pruners.SuccessiveHalvingPruner(min_resource=first, reduction_factor=2)
