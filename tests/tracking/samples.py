"""Searches and final models as the commands leave them, made without training."""

import itertools
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import safetensors.numpy

from mclsearch import tracking
from mclsearch.config.options import Places
from mclsearch.config.ranges import Choice
from mclsearch.final.record import METRICS, Exported, FinalModel, Scores
from mclsearch.search.folder import JOURNAL, write_header
from mclsearch.search.record import Candidate, Definition, Finalist, Header, Record, StageRecord, Verdict
from mclsearch.search.results import write_results
from mclsearch.search.study import Study
from trainables.data.dataset import Dataset
from trainables.data.settings import DatasetSettings
from trainables.metric import task_metric

RANGES = {"teacher.capacity": ("P", "Pstar"), "distil.weight": (0.0, 1.0, 3.0)}


def dataset(shape=(8, 8, 1), classes=("cat", "dog")):
    sizes = {"train": 100, "validation": 20, "unlabelled": 0, "outputs": len(classes) or 1}
    return Dataset(fingerprint="f1" * 16, shape=shape, classes=classes, offset=0, scale=1, flips=False, **sizes)


def candidate(number, params, score, teacher="P", **changes):
    """A complete candidate; with ``teacher=None``, one of a method that has no teacher."""
    stages = [StageRecord(key="classifier-0", kind="classifier", parents=(), seconds=10)]
    metrics = {"score": score, "student_size": 1000 + 10 * number, "measurements": 4, "measurement_rate": 1 / 16}
    if teacher:
        stages.append(StageRecord(key=f"teacher-{teacher}", kind="teacher", parents=("classifier-0",), seconds=20))
        metrics |= {"teacher_score": 0.9 + len(teacher) / 100, "teacher_size": 5000}
    stages.append(StageRecord(key=f"distil-{number}", kind="distil", parents=(stages[-1].key,), seconds=2))
    label = " ".join(map(str, params.values())) or "only"
    fields = {"label": label, "state": "complete", "metrics": metrics, "scores": (score / 2, score, score - 0.01)}
    return Candidate(number=number, params=params, stages=tuple(stages), **fields | changes)


def search(out, name="sample", ranges=RANGES, candidates=None, data=None):
    """By default candidates 0 to 3 are complete and 1 leads, 4 is pruned and 5 has failed."""
    ranges = {key: Choice(values=each) if isinstance(each, tuple) else each for key, each in ranges.items()}
    if candidates is None:
        points = itertools.product(*(each.values for each in ranges.values()))
        scores = (0.71, 0.912345, 0.8, 0.85, 0.5, 0.5)
        candidates = [
            candidate(number, dict(zip(ranges, point, strict=True)), scores[number], teacher=point[0])
            for number, point in enumerate(points)
        ]
        candidates[4] = candidates[4].model_copy(update={"state": "pruned", "metrics": {}, "scores": (0.3,)})
        candidates[5] = candidates[5].model_copy(
            update={"state": "failed", "metrics": {}, "scores": (), "error": "It diverged."}
        )
    data = data or dataset()
    definition = Definition(
        code="c0de", torch="2", data=data, seed=0, precision="float32", reuse=True, settings={}, ranges=ranges
    )
    config = {"recipe": "quick", "data": "mnist5k"}
    header = Header(
        definition=definition, metric=task_metric(data), config=config, store=None, versions={"torch": "2.11"}
    )
    return Record(out / "searches" / name, header, tuple(candidates))


def confirmed(record, winner=3, rival=1, sentence="The third wins, ahead of the first."):
    finalists = (Finalist(number=winner, scores=(0.88, 0.9)), Finalist(number=rival, scores=(0.8, 0.82)))
    verdict = Verdict(winner=winner, tie=False, sentence=sentence, interval=None, seeds=(7, 8), finalists=finalists)
    return replace(record, header=record.header.model_copy(update={"verdict": verdict}))


def published(record, measurement=(2, 2, 1)):
    """Write the search's folder."""
    record.folder.mkdir(parents=True, exist_ok=True)
    write_header(record.folder, record.header)
    study = Study(record.folder / JOURNAL, record.header.metric, record.header.definition)
    for each in record.candidates:
        study.write(each)
    write_results(record)
    (record.folder / "pair").mkdir(exist_ok=True)
    for network in ("student", "teacher"):
        weights = {"weight": np.full(2, record.best.number, np.float32)}
        safetensors.numpy.save_file(weights, record.folder / "pair" / f"{network}.safetensors")
    data, random = record.header.definition.data, np.random.default_rng(0)
    shapes = {"signals": data.shape, "student.sensing": measurement, "student.synthesis": data.shape}
    examples = {name: random.random((2, *shape), np.float32) for name, shape in shapes.items()}
    examples["student.task"] = np.eye(2, data.outputs, dtype=np.float32)[::-1].copy()
    examples["targets"] = np.arange(2) if data.classes else np.array([[0.25], [1.5]], np.float32)
    safetensors.numpy.save_file(examples, record.folder / "pair" / "examples.safetensors")
    return record


def followed(record, places=None):
    """End a search as far as MLflow is concerned, and return the warnings."""
    warnings = []
    with tracking.Follower(places or Places(out=record.out), warnings.append) as follower:
        follower.finish(record)
    return warnings


def final_model(out, name="final", search="sample", weight=2.0):
    """A model whose student multiplies the sum of its four inputs by ``weight``."""
    import torch

    folder = out / "models" / name
    folder.mkdir(parents=True, exist_ok=True)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4, 1, bias=False)).eval()
    torch.nn.init.constant_(network[1].weight, weight)
    program = torch.export.export(network, (torch.zeros(2, 2, 2),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    torch.export.save(program, folder / "student.pt2")
    exported = Exported(input_shape=(2, 2), output_shape=(1,), parameters=4, multiply_adds=4, latency_ms=0.1)
    scores = Scores.of([0.8, 0.9])
    model = FinalModel(
        metric=task_metric(dataset()),
        search=search,
        config={"recipe": "quick"},
        data=dataset(),
        reading=DatasetSettings(),
        seeds=(1, 2),
        exported_seed=2,
        validation=scores,
        test=scores,
        teacher_test=None,
        figures={"noise@20dB": scores},
        networks={"student": exported},
        plan=str(weight),
        stages=(f"distil-{weight}",),
        versions={"torch": torch.__version__},
    )
    (folder / METRICS).write_text(model.model_dump_json())
    (folder / "config.yaml").write_text("recipe: quick\n")
    np.savez(folder / "sensing.npz", np.eye(2))
    return folder


def plain_environment():
    """Without the switches that other tests left behind, so that a command must set its own."""
    return {name: value for name, value in os.environ.items() if "MLFLOW" not in name and name != "DO_NOT_TRACK"}


@contextmanager
def running_ui(out, *arguments):
    """Gives the process and the link that it printed."""
    command = [sys.executable, "-m", "mclsearch.ui", f"out={out}", "port=0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=out.parent, env=plain_environment(), text=True, **pipes) as process:
        try:
            links = (found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
            link = next(links, None)
            assert link, process.stderr.read()
            yield process, link
        finally:
            process.kill()
