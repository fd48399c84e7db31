"""The winning teacher-student pair of a search, as files in its folder."""

import json
import shutil
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from mclsearch.config.keys import built, keys_of
from mclsearch.search.record import Record
from mclsearch.search.space import Space
from trainables.data.domain_list import domains_in
from trainables.errors import InputError, RunError
from trainables.exhibit import Figures, Gallery
from trainables.job import Job, stored_job
from trainables.methods import method_named
from trainables.stage import Setup
from trainables.store import Store, serialise

EXAMPLES = 8


def write_pair(record: Record, space: Space, store: Store) -> None:
    """Write pair/student.safetensors, pair/teacher.safetensors, the examples and the stages' own exhibits.

    The examples are a few validation ``signals``, their ``targets``, and ``NETWORK.PART``: what each named part of each
    network makes of them. With these the report needs neither the code nor the data that trained the pair.
    """
    assert record.best
    job = stored_job(space.planned(record.best.params), store, (stage.key for stage in record.best.stages))
    if job:
        folder = record.folder / "pair"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        networks = job.stage.networks(job)
        for name, network in networks.items():
            (folder / f"{name}.safetensors").write_bytes(serialise(network.state_dict()))
        safetensors.torch.save_file(_examples(job, networks), folder / "examples.safetensors")
        _write_exhibits(job, _domain_names(record), folder / "exhibits.safetensors")


def load_pair(record: Record) -> dict[str, nn.Module]:
    """Rebuild the winner from the stages that its search recorded, whatever their keys would be with today's code."""
    if not (best := record.best):
        raise InputError(f"The search {record.name} has no winner yet. Run it to its end first.")
    definition, store = record.header.definition, Store(record.store_location)
    values = definition.settings | best.params
    method = method_named(str(values["method"]))
    own = {name: value for name, value in values.items() if name in keys_of(method.settings)}
    rows = definition.data.train
    setup = Setup(data=definition.data, rows=rows, labelled=rows, seed=definition.seed, precision=definition.precision)
    stage = method.pipeline(built(method.settings, own), setup)
    if not (job := stored_job(stage, store, (recorded.key for recorded in best.stages))):
        raise RunError(f"The store lacks the winner's stages. Run the search {record.name} again to retrain them.")
    return {name: network.eval() for name, network in job.stage.networks(job).items()}


def _domain_names(record: Record) -> list[str]:
    domains = record.header.config.get("domains")
    names = [domain.short for domain in domains_in(domains)] if domains else []
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]


def _write_exhibits(job: Job, domains: list[str], file: Path) -> None:
    """Pictures as tensors named GALLERY.ROW, and all else as JSON in the file's metadata."""
    exhibits = [exhibit for stage in job.stage.lineage.values() for exhibit in stage.exhibits(job, domains)]
    galleries = [each for each in exhibits if isinstance(each, Gallery) and each.rows]
    about = {
        "figures": [each.model_dump() for each in exhibits if isinstance(each, Figures)],
        "galleries": [{"title": each.title, "note": each.note, "rows": list(each.rows)} for each in galleries],
    }
    pictures = {
        f"{number}.{row}": images.contiguous()
        for number, gallery in enumerate(galleries)
        for row, images in enumerate(gallery.rows.values())
    }
    if exhibits:
        safetensors.torch.save_file(pictures, file, {"about": json.dumps(about)})


def _examples(job: Job, networks: dict[str, nn.Module]) -> dict[str, torch.Tensor]:
    signals = job.validation.scaled(job.validation.stored[:EXAMPLES])
    examples = {"signals": signals, "targets": job.validation.targets[:EXAMPLES].clone()}
    for name, network in networks.items():
        values = signals
        parts = network.eval().named_children() if isinstance(network, nn.Sequential) else ()
        for part_name, part in parts:
            with torch.no_grad():
                values = part(values)
            examples[f"{name}.{part_name}"] = values.contiguous().clone()
    return examples
