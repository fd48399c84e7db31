"""The compute that each strategy needs to find a grid's best candidate, replayed on recorded learning curves.

    python benchmarks/replay.py out=FOLDER [replays=200] [keys of tune; by default space=semi_supervised]

The whole grid is trained once, and kept in ``out``. A candidate counts as the best if it is complete and within one
standard deviation over seeds of the highest score. Stock is Optuna's TPE with successive halving over all trials,
paying for a whole pipeline each time, at the plain loop's speed as measured here for each stage.
"""

import itertools
import math
import statistics
import sys
from contextlib import suppress

import optuna
import steps
import torch

from mclsearch import api
from mclsearch.config.reading import read_arguments
from mclsearch.config.request import tune_request
from mclsearch.search.record import Candidate, Record
from mclsearch.search.search import Search
from mclsearch.search.simulation import Simulation
from mclsearch.search.space import Space
from mclsearch.search.study import distribution

WORKERS = 2
STRATEGIES = (*(("tpe", pruner) for pruner in ("halving", "median", "hyperband", "none")), ("random", "halving"))
WHOLE_GRIDS = 50
"""Of the replays, those that go on to the grid's end, to see what pruning discards."""


class FoundError(Exception):
    """Ends a replay."""


def stock(record: Record, slower: dict[str, float], enough: float, seed: int) -> float:
    grid = {str(sorted(candidate.params.items())): candidate for candidate in record.candidates}
    axes = {name: distribution(values) for name, values in record.header.definition.ranges.items()}
    epochs, spent = len(record.candidates[0].scores), 0.0
    pruner = optuna.pruners.SuccessiveHalvingPruner(math.ceil(epochs / 2), 2)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner)
    while True:
        trial = study.ask(axes)
        candidate = grid[str(sorted(trial.params.items()))]
        *upstream, last = (stage.seconds * slower.get(stage.kind, 0) for stage in candidate.stages)
        for epoch, best in enumerate(itertools.accumulate(candidate.scores, max), 1):
            trial.report(best, epoch)
            if trial.should_prune():
                break
        spent += sum(upstream) + last * epoch / epochs
        if epoch == epochs and best >= enough:
            return spent
        study.tell(trial, *((best,) if epoch == epochs else (None, optuna.trial.TrialState.PRUNED)))


def ours(record: Record, space: Space, enough: float, seed: int, **strategy: str) -> tuple[float, Search | None]:
    """Without ``enough`` to be found, it runs through the grid and gives the search."""
    seconds = {stage.key: stage.seconds for stage in record.stages}
    curves = {each.stages[-1].key: list(itertools.accumulate(each.scores, max)) for each in record.candidates}
    simulation = Simulation(WORKERS, lambda stage: seconds[stage.key], lambda stage: curves.get(stage.key, [0]))

    def changed(candidate: Candidate) -> None:
        if (candidate.score or 0) >= enough:
            raise FoundError

    options = space.request.options.model_copy(
        update={"candidates": len(curves), "confirm": 0, "seed": seed} | strategy
    )
    with suppress(FoundError):
        search = Search(space, options, simulation.scheduler, changed=changed)
        return WORKERS * simulation.run(), search
    return WORKERS * simulation.now, None


def mean_and_error(values: list[float]) -> str:
    return f"{statistics.fmean(values):.0f} ± {statistics.stdev(values) / math.sqrt(len(values)):.0f}"


def main() -> None:
    torch.set_num_threads(1)
    keys = {"space": "semi_supervised"} | read_arguments(sys.argv[1:])
    seeds = range(int(keys.pop("replays", 200)))
    record = api.tune(**keys, sampler="grid", pruner="none", finalists=2).record
    definition, best = record.header.definition, record.leaderboard[0]
    space = Space(tune_request(keys), definition.data, definition.precision)
    noise = math.sqrt(statistics.fmean(statistics.variance(each.scores) for each in record.header.verdict.finalists))
    enough = best.score - noise
    count = sum(each.score >= enough for each in record.candidates)
    print(f"Best {best.score:.4f}, noise {noise:.4f}: {count} of {len(record.candidates)} candidates count.")

    shape = "x".join(map(str, definition.data.shape))
    timed = {"recipe": "quick", "shape": shape, "measurement": definition.settings["measurement"], "steps": 20}
    slower = {
        kind: statistics.median(seconds["plain"]) / statistics.median(seconds["ours"])
        for kind, _, seconds in steps.measure(timed, {"ours": {"precision": definition.precision}})
    }
    theirs = [stock(record, slower, enough, seed) for seed in seeds]
    at_our_speed = [stock(record, dict.fromkeys(slower, 1), enough, seed) for seed in seeds]
    print(f"Stock: {mean_and_error(theirs)} s, or {mean_and_error(at_our_speed)} s if its steps were as fast as ours.")
    print("| sampler | pruner | seconds | against stock | whole grid | best pruned | none good left |")
    for sampler, pruner in STRATEGIES:
        spent = [ours(record, space, enough, seed, sampler=sampler, pruner=pruner)[0] for seed in seeds]
        ends = [ours(record, space, math.inf, seed, sampler=sampler, pruner=pruner) for seed in seeds[:WHOLE_GRIDS]]
        tops = [max(each.score or 0 for each in search.candidates) for _, search in ends]
        lost = (f"{statistics.fmean(top < bar for top in tops):.0%}" for bar in (best.score, enough))
        ratio, whole = f"{sum(theirs) / sum(spent):.1f}", mean_and_error([seconds for seconds, _ in ends])
        print("", sampler, pruner, mean_and_error(spent), ratio, whole, *lost, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
