"""The winning teacher-student pair of a search, as files in its folder."""

import safetensors.torch
import torch
from torch import nn

from mclsearch.search.record import Record
from mclsearch.search.space import Space
from trainables.job import Job, stored_job
from trainables.store import Store, serialise

EXAMPLES = 8


def write_pair(record: Record, space: Space, store: Store) -> None:
    """Write pair/student.safetensors, pair/teacher.safetensors and pair/examples.safetensors.

    The examples are a few validation ``signals``, their ``targets``, and ``NETWORK.PART``: what each named part of each
    network makes of them. With these the report needs neither the code nor the data that trained the pair.
    """
    assert record.best
    job = stored_job(space.planned(record.best.params), store)
    folder = record.folder / "pair"
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    if job:
        networks = job.stage.networks(job)
        for name, network in networks.items():
            (folder / f"{name}.safetensors").write_bytes(serialise(network.state_dict()))
        safetensors.torch.save_file(_examples(job, networks), folder / "examples.safetensors")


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
