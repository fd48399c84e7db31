"""One final training, from the request to OUT/models/NAME."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch

from mclsearch import tracking
from mclsearch.cluster.workers import workers_for
from mclsearch.config.options import TrainOptions
from mclsearch.config.request import Request
from mclsearch.files import config_text, replace_file
from mclsearch.final.evaluation import Evaluated, evaluate
from mclsearch.final.export import export
from mclsearch.final.record import METRICS, Exported, FinalModel, Scores, read_model
from mclsearch.inputs import own_config, stocked_store, versions
from mclsearch.locks import WANTED, locked, want
from mclsearch.search.folder import HEADER, read_header
from mclsearch.search.scheduler import Goal, Outcome, Scheduler
from mclsearch.search.space import Space
from mclsearch.source import read_source
from mclsearch.terminal import Terminal, warn
from trainables.data.dataset import Dataset
from trainables.errors import InputError, RunError
from trainables.frozen import digest
from trainables.job import Job


def run_training(request: Request[TrainOptions], terminal: Terminal, data: object = None) -> Path:
    options = request.options
    tracking.check_uri(options)
    source = read_source(options, data)
    test = source.test()
    for note in (*source.test_notes(), *source.leaks(), *_other_data(options, source.dataset)):
        warn(note)
    seeds = range(options.seed, options.seed + options.seeds)
    with workers_for(options) as workers:
        space = Space(request, source.dataset, workers.precision)
        if space.ranges:
            raise InputError(f"{', '.join(space.ranges)} stands for several values. Give one, or search with tune.")
        stages = [space.stage({}, seed=seed) for seed in seeds]
        plan = digest([source.fingerprint(), *(stage.key for stage in stages)])
        folder = _folder_for(options, space.label({}), plan)
        with locked(folder):
            store = stocked_store(options, source)
            scheduler, outcomes = Scheduler(store.claim, workers.count), list[Outcome]()
            scheduler.wanted = partial(want, folder)
            goals = [Goal(stage, outcomes.append) for stage in stages]
            for goal in goals:
                scheduler.add(goal)
            terminal.say(f"Training {folder.name} on seeds {', '.join(map(str, seeds))}: {workers}")
            terminal.say(*workers.advice(len(seeds)) if scheduler.goals else ())
            with terminal.watching(scheduler) as tick:
                workers.run(scheduler, store, tick)
            workers.release()
            if error := next((outcome.error for outcome in outcomes if outcome.error), None):
                raise RunError(error)

            device = workers.device if torch.cuda.is_available() else "cpu"
            jobs = (Job(goal.stage, store, scheduler.manifests, device) for goal in goals)
            results = [evaluate(job, space.method({}), test) for job in jobs]
            best = max(results, key=lambda result: space.metric.sign * result.validation)
            scores = Scores.of([result.scores["student"] for result in results])
            # Said now, so that a network which cannot be exported does not cost its user the result.
            terminal.say(f"Test {space.metric.name} {space.metric.shown(scores.score)}. Exporting.")
            config = (
                {"search": options.search} | own_config(request, data) | {"seed": options.seed, "seeds": options.seeds}
            )
            model = FinalModel(
                metric=space.metric,
                search=options.search,
                config=config,
                data=source.dataset,
                reading=source.settings,
                seeds=tuple(seeds),
                exported_seed=seeds[results.index(best)],
                validation=Scores.of([result.validation for result in results]),
                test=scores,
                teacher_test=Scores.of([each.scores["teacher"] for each in results])
                if "teacher" in best.scores
                else None,
                figures=_figures(results),
                networks=_export(best, source.dataset.shape, folder),
                plan=plan,
                stages=tuple(key for goal in goals for key in goal.stage.lineage),
                versions=versions(),
            )
            replace_file(folder / "config.yaml", config_text(config))
            replace_file(folder / METRICS, model.model_dump_json(indent=1))
            (folder / WANTED).unlink()
    tracking.log_model(options, folder, warn)
    terminal.trained(model, folder, len(scheduler.trained), options)
    return folder


def _other_data(options: TrainOptions, data: Dataset) -> Iterator[str]:
    search = options.folder / "searches" / (options.search or "")
    if (search / HEADER).exists() and read_header(search).definition.data.fingerprint != data.fingerprint:
        yield (
            f"The data or its split differs from that of the search {search.name}. If the test split is carved out, "
            "it may now hold signals that the search chose its winner on."
        )


def _folder_for(options: TrainOptions, method: str, plan: str) -> Path:
    stem = options.search or method.rpartition(":")[2]
    folder = options.folder / "models" / (options.name or f"{stem[:90]}-{plan[:6]}")
    if (folder / METRICS).exists() and read_model(folder).plan != plan:
        raise InputError(
            f"name={folder.name} is taken by a model with other settings, seeds, data or code. Give another name, "
            f"or remove {folder}."
        )
    return folder


def _figures(results: Sequence[Evaluated]) -> dict[str, Scores]:
    names = results[0].deployment.figures
    return {name: Scores.of([result.deployment.figures[name] for result in results]) for name in names}


def _export(best: Evaluated, signal: tuple[int, ...], folder: Path) -> dict[str, Exported]:
    # A folder counts as a model only while it has its metrics, which are written last.
    (folder / METRICS).unlink(missing_ok=True)
    for name, content in best.deployment.files.items():
        (folder / name).write_bytes(content)
    networks = {name: (network, signal) for name, network in best.networks.items()} | best.deployment.networks
    return {name: export(network, shape, folder / f"{name}.pt2") for name, (network, shape) in networks.items()}
