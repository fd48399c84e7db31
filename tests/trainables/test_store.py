from pathlib import Path

import pytest
import torch

from trainables.job import parent_digests, train_here
from trainables.stage import Output
from trainables.store import Checkpoint, DamagedError

ROOT = Checkpoint(parents={}, curve=[], seconds=0)


def output(value):
    return Output({"weight": torch.full((99,), float(value))})


@pytest.fixture
def stage_and_store(prepare):
    space, store = prepare("method=uncompressed")
    return space.stage({}), store


def test_the_first_writer_wins(stage_and_store):
    stage, store = stage_and_store
    first = store.commit(stage, output(1), ROOT)
    assert store.commit(stage, output(2), ROOT) == store.find(stage.key) == first
    assert store.tensors(first)["weight"][0] == 1
    assert len(store.listing(f"stages/{stage.key}")) == 2


@pytest.mark.parametrize("suffix", ["safetensors", "json"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-1] + b"!", lambda b: b"", None])
def test_a_damaged_output_is_not_found_and_can_be_replaced(stage_and_store, suffix, damage):
    stage, store = stage_and_store
    manifest = store.commit(stage, output(1), ROOT)
    file = Path(store.root) / "stages" / stage.key / f"{manifest.attempt}.{suffix}"
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert store.find(stage.key) is None
    if suffix == "safetensors":
        with pytest.raises(DamagedError):
            store.tensors(manifest)
    assert store.commit(stage, output(2), ROOT) == store.find(stage.key) != manifest


def test_the_child_of_a_retrained_parent_is_not_reused(prepare):
    space, store = prepare("method=mcl")
    job = train_here(space.stage({}), store)
    parent = job.stage.classifier
    store.files.delete_dir(f"{store.root}/stages/{parent.key}")
    retrained = store.commit(parent, output(0), ROOT)
    assert store.find(job.stage.key, parent_digests(job.stage, job.manifests))
    assert store.find(job.stage.key, {parent.key: retrained.digest}) is None


def test_a_checkpoint_that_is_damaged_or_from_other_parents_is_ignored(stage_and_store):
    stage, store = stage_and_store
    store.save_checkpoint(stage.key, ROOT, output(1).tensors)
    assert store.checkpoint(stage.key, {})[1]["weight"][0] == 1
    assert store.checkpoint(stage.key, {"parent": "digest"}) is None
    file = Path(store.root) / "stages" / stage.key / "checkpoint"
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    assert store.checkpoint(stage.key, {}) is None


def test_no_checkpoint_stays_beside_a_finished_stage(stage_and_store):
    stage, store = stage_and_store
    manifest, folder = store.commit(stage, output(1), ROOT), Path(store.root) / "stages" / stage.key
    store.save_checkpoint(stage.key, ROOT, output(2).tensors)  # By another search, which is still training it.
    assert not list(folder.glob("checkpoint*"))
    for left_by_a_kill in ("checkpoint", "checkpoint.0a.partial"):
        (folder / left_by_a_kill).touch()
    assert store.claim(stage.key, {}) == manifest
    assert not list(folder.glob("checkpoint*"))
