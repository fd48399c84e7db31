"""Tables II to VII of the compressive-learning paper at a small scale, as Markdown.

    python benchmarks/paper_tables.py data=PATH [rows=6000] [shapes=6x6x1,9x7x1] [any key of train]

All rows of all tables go through one scheduler, so that they share stages. Scores are on the whole test split.
"""

import statistics
import sys
from collections import defaultdict
from dataclasses import replace

import torch

from mclsearch.cluster.workers import workers_for
from mclsearch.config.reading import read_arguments
from mclsearch.final.config import train_request
from mclsearch.inputs import stocked_store
from mclsearch.search.scheduler import Goal, Outcome, Scheduler
from mclsearch.search.space import Space
from mclsearch.source import read_source
from mclsearch.terminal import Terminal
from trainables.batches import Signals
from trainables.compressive.deployment import neighbour_accuracy
from trainables.job import Job

EQUAL_COMPUTE_EPOCHS = 48
METHODS = {
    "MCL": {"method": "mcl"},
    "MCL, equal compute": {"method": "mcl", "finetune.epochs": EQUAL_COMPUTE_EPOCHS},
    "MCLw/oP": {"method": "mclwop"},
    "MCLwP": {},
    "MCLwP*": {"teacher.capacity": "Pstar"},
}
ABLATION = {
    f"transfers {'E' * sensing or '-'}{'D' * synthesis or '-'}{'N' * weight or '-'}": {
        "sensing.transfer": bool(sensing),
        "synthesis.transfer": bool(synthesis),
        "distil.weight": weight,
    }
    for weight in (0, 1)
    for synthesis in (0, 1)
    for sensing in (0, 1)
}
ABLATION["transfers ---, random N"] = ABLATION["transfers ---"] | {"distil.untaught_start": "random"}
# A fifth of the rows makes an epoch a fifth as long, so the labelled-only methods get more epochs.
_STAGES = {"classifier": 30, "autoencoder": 20, "teacher": 30, "sensing": 15, "synthesis": 20, "distil": 60}
_FEW = {"labelled_fraction": 0.2, "finetune.epochs": 60} | {f"{stage}.epochs": n for stage, n in _STAGES.items()}
SEMI_SUPERVISED = {
    "20% labels, MCL": _FEW | {"method": "mcl"},
    "20% labels, MCLwP": _FEW,
    "20% labels, MCLwP-S": {
        "labelled_fraction": 0.2,
        "method": "mclwp_s",
        "classifier.epochs": 30,
        "self_label.round_epochs": 15,
        "self_label.rounds": 2,
        "self_label.confidence": 0.8,
    },
}


def main() -> None:
    given = read_arguments(sys.argv[1:])
    rows, only = int(str(given.pop("rows", 6000))), str(given.pop("only", ""))
    first, *others = str(given.pop("shapes", "6x6x1,9x7x1")).split(",")
    table = {(first, name): keys for name, keys in (METHODS | ABLATION | SEMI_SUPERVISED).items()}
    table |= {(shape, name): METHODS[name] for shape in others for name in ("MCL", "MCLwP", "MCLwP*")}
    table = {row: keys for row, keys in table.items() if not only or row[1] in only.split(";")}

    request = train_request(given)
    options, source = request.options, read_source(request.options)
    test = source.test()
    # Every prefix of a split is stratified, so the first rows are a fair subset.
    sizes = {"train": rows, "validation": rows // 6}
    for name, count in sizes.items():
        split = source.splits[name]
        source.splits[name] = replace(split, signals=split.signals[:count], targets=split.targets[:count])
    fingerprint = f"{source.dataset.fingerprint}-{rows}"
    source.dataset = data = source.dataset.model_copy(update=sizes | {"fingerprint": fingerprint})
    store = stocked_store(options, source)

    with workers_for(options) as workers:
        space, scheduler = Space(request, data, workers.precision), Scheduler(store.find, workers.count)
        scheduler.last_goals = False
        stages = {
            (row, seed): space.stage(keys | {"measurement": row[0]}, seed=seed)
            for seed in range(options.seed, options.seed + options.seeds)
            for row, keys in table.items()
        }
        outcomes: list[Outcome] = []
        for stage in stages.values():
            scheduler.add(Goal(stage, outcomes.append))
        with Terminal().watching(scheduler) as tick:
            workers.run(scheduler, store, tick)
    if errors := {outcome.error for outcome in outcomes} - {""}:
        sys.exit(f"error: {min(errors)}")

    signals = Signals.of(data, test, torch.device("cpu"))
    results: defaultdict[tuple[str, str], defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (row, _), stage in stages.items():
        job = Job(stage, store, scheduler.manifests)
        networks = stage.networks(job)
        for name, network in networks.items():
            if name == "student" or not row[1].startswith("transfers"):
                results[row][name].append(100 * job.task.score(job.predict(network, signals), signals.targets))
        seen, measured = (job.predict(networks["student"][0], each).float() for each in (job.train, signals))
        neighbours = neighbour_accuracy(seen[: job.setup.labelled], job.train.targets, measured, signals.targets)
        for name, accuracy in neighbours.items():
            results[row][name].append(100 * accuracy)
        results[row]["seconds"].append(sum(scheduler.manifests[key].seconds for key in stage.lineage))

    heads = ("student", "teacher", "knn_5", "knn_20", "seconds")
    print(f"| shape | row | {' | '.join(heads)} | student by seed |\n{'|---' * (len(heads) + 3)}|")
    for row, found in results.items():
        by_seed = " ".join(f"{score:.1f}" for score in found["student"])
        print(f"| {' | '.join([*row, *(_spread(found[head]) for head in heads), by_seed])} |")


def _spread(values: list[float]) -> str:
    if len(values) < 2:
        return "".join(f"{value:.1f}" for value in values)
    return f"{statistics.fmean(values):.1f} ± {statistics.stdev(values):.1f}"


if __name__ == "__main__":
    main()
