"""The two baselines of a grid search. Both use the plain loop, and print their best validation score last.

    python benchmarks/baselines.py stock|by_hand [keys of tune]

stock: one Tune trial per whole pipeline, OptunaSearch and reused actors. Unless pruner=none, ASHA on the last stage.
by_hand: a script that trains the classifier once and each teacher once, with torch on all cores.
"""

import copy
import itertools
import math
import sys
from collections.abc import Mapping

import joblib
import torch
from plain import Plain

from mclsearch.cluster.launcher import connected
from mclsearch.config.reading import read_arguments
from mclsearch.config.request import tune_request
from mclsearch.search.space import Space
from mclsearch.source import read_source
from trainables.data.dataset import Split

GPUS = torch.cuda.device_count()
DEVICE = "cuda" if GPUS else "cpu"
SHARE = 1 / 8
"""Of a GPU, for a stock trial: as little as the product ever gives a stage."""


def grid(space: Space) -> list[dict]:
    axes = {name: values.points for name, values in space.ranges.items()}
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


def by_hand(space: Space, splits: Mapping[str, Split]) -> float:
    task, scores = None, []
    for _, siblings in itertools.groupby(map(space.stage, grid(space)), lambda last: last.teacher.key):
        siblings = list(siblings)
        plain = Plain(siblings[0], splits, DEVICE)
        if task is None:
            list(plain.classifier())
            task = plain.task
        plain.task = copy.deepcopy(task)
        plain.upstream(first=1)
        scores += [max(plain.distil(last.weight)) for last in siblings]
    return max(scores)


def stock(space: Space, splits: Mapping[str, Split]) -> float:
    points, cpus = grid(space), joblib.cpu_count()
    lasts, epochs = {str(sorted(p.items())): space.stage(p) for p in points}, space.stage(space.first).epochs
    with connected(None, cpus, GPUS) as scratch:
        from ray import tune
        from ray.tune.search.optuna import OptunaSearch

        def pipeline(config: dict, splits: Mapping[str, Split]) -> None:
            last = lasts[str(sorted(config.items()))]
            plain = Plain(last, splits, DEVICE)
            plain.upstream()
            for best in itertools.accumulate(plain.distil(last.weight), max):
                tune.report({"score": best})

        asha = tune.schedulers.ASHAScheduler(max_t=epochs, grace_period=math.ceil(epochs / 2), reduction_factor=2)
        analysis = tune.run(
            tune.with_parameters(pipeline, splits=splits),
            config={name: tune.choice(values.points) for name, values in space.ranges.items()},
            search_alg=OptunaSearch(points_to_evaluate=points),
            scheduler=None if space.request.options.pruner == "none" else asha,
            metric="score",
            mode="max",
            num_samples=len(points),
            max_concurrent_trials=min(cpus, round(GPUS / SHARE) or cpus),
            resources_per_trial={"cpu": 1, "gpu": SHARE if GPUS else 0},
            reuse_actors=True,
            storage_path=str(scratch / "tune"),
            verbose=0,
        )
        return analysis.best_result["score"]


if __name__ == "__main__":
    request = tune_request(read_arguments(sys.argv[2:]))
    source = read_source(request.options)
    way = {"stock": stock, "by_hand": by_hand}[sys.argv[1]]
    print(way(Space(request, source.dataset, "float32"), source.sets[0][1]))
