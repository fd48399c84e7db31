"""A dry run: the real search on a simulated clock, with stage times from a few real steps."""

import random
import statistics
from collections import Counter
from dataclasses import dataclass

import torch

from mclsearch.cluster.workers import workers_for
from mclsearch.config.options import TuneOptions
from mclsearch.config.request import Request
from mclsearch.search.folder import JOURNAL, folder_for
from mclsearch.search.rehearsal import Rehearsal
from mclsearch.search.search import Search, budget
from mclsearch.search.simulation import Simulation
from mclsearch.search.space import Space
from mclsearch.search.study import read_candidates
from mclsearch.source import read_source
from trainables.stage import Stage
from trainables.store import Store

_REHEARSED_NUMBERS = {"quick": 400_000, "fast": 400_000, "paper": 200_000}
"""How much data a stage is timed on: 510 digits, or 130 colour images of 32×32, for quick; 128 to 512 signals."""
_MORE_ON_A_GPU = 32
"""So that the first epoch, which is not extrapolated, holds the slow steps before a CUDA graph is recorded."""
_START_SECONDS = 14.0
"""Starting Python, Ray and its workers, and writing the report."""
_STAGE_SECONDS = 0.05


@dataclass(frozen=True)
class KindEstimate:
    kind: str
    stored: int
    to_train: int
    seconds: float
    """For each, unpruned."""


@dataclass(frozen=True)
class Estimate:
    name: str
    candidates: int
    workers: str
    kinds: tuple[KindEstimate, ...]
    seconds: float
    size: float
    """Bytes that the store would gain."""


def estimate(request: Request[TuneOptions], data: object = None) -> Estimate:
    options = request.options
    source, store = read_source(options, data, keep=False), Store(options.store_location)
    with workers_for(options) as workers:
        space = Space(request, source.dataset, workers.precision, options.reuse)
        folder = folder_for(options, space.checked())
    earlier = read_candidates(folder / JOURNAL)
    device = workers.device if torch.cuda.is_available() else "cpu"
    rows = min(512, max(128, _REHEARSED_NUMBERS[options.recipe] // source.splits["train"].signals[0].size))
    rehearsal = Rehearsal(source.sets, store, rows * (_MORE_ON_A_GPU if device == "cuda" else 1), device)
    # A GP would be slow to fit, and made-up scores teach it nothing.
    strategy = options.model_copy(update={"sampler": "tpe"}) if options.sampler == "gp" else options

    def simulated(seed: int) -> tuple[Simulation, Search]:
        def scores(stage: Stage) -> list[float]:
            return [random.Random(f"{seed}{stage.key}").random()] * stage.epochs

        def seconds(stage: Stage) -> float:
            return rehearsal.cost(stage).seconds + _STAGE_SECONDS

        simulation = Simulation(workers.count, seconds, scores, store.find, random.Random(seed).random)
        simulation.scheduler.deadline = options.timeout or float("inf")
        search = Search(space, strategy, simulation.scheduler, earlier, recall=lambda k: next(store.manifests(k), None))
        simulation.run()
        return simulation, search

    threads = torch.get_num_threads()
    torch.set_num_threads(options.resources.cpu)
    try:
        # Which candidates are pruned and confirmed is not known, so average over a few guesses.
        runs = [simulated(seed) for seed in range(5 if budget(space, options) <= 100 else 1)]
    finally:
        torch.set_num_threads(threads)

    simulation, search = runs[0]
    missing = simulation.started
    known = {stage.key for candidate in earlier if candidate.state == "complete" for stage in candidate.stages}
    stored = Counter(
        key.rpartition("-")[0] for key in {*known, *simulation.scheduler.manifests} - {s.key for s in missing}
    )
    kinds = []
    for kind in dict.fromkeys(
        [*(stage.kind for stage in space.stage(space.first).lineage.values()), *stored, *(s.kind for s in missing)]
    ):
        times = [rehearsal.cost(stage).seconds for stage in missing if stage.kind == kind]
        kinds.append(KindEstimate(kind, stored[kind], len(times), statistics.fmean(times or [0])))
    # A pruned stage leaves a checkpoint: its weights, the best ones, and Adam's two moments.
    size = sum(rehearsal.cost(s).size * (1 if s.key in simulation.scheduler.manifests else 4) for s in missing)
    for dataset, splits in source.sets:
        if not store.listing(f"data/{dataset.fingerprint}"):
            size += sum(split.signals.nbytes for split in splits.values())
    seconds = statistics.fmean(run.now for run, _ in runs) + _START_SECONDS * bool(missing)
    return Estimate(folder.name, len(search.candidates), str(workers), tuple(kinds), seconds, size)
