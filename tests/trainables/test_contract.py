"""What every method must do, on every kind of signal."""

import math

import pytest
import torch

from mclsearch.final.export import export
from trainables import job as jobs
from trainables.compressive.teacher import fit_task
from trainables.gpu import gains_by_bfloat16
from trainables.job import Job, train_here
from trainables.methods import BUILT_IN

SELF_LABEL = ("labelled_fraction=0.2", "self_label.round_epochs=2", "self_label.confidence=0.4")
NEEDS = {"mclwp_s": SELF_LABEL, "joint": (*SELF_LABEL, "pool=80")}
LONGER = ("epochs=12", "measurement=4x4x1", "self_label.round_epochs=8")
SLOW_IF_EMULATED = () if gains_by_bfloat16(on_gpu=True) else pytest.mark.slow
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(params=BUILT_IN)
def method(request, tiny):
    kind, keys = BUILT_IN[request.param][0], [f"method={request.param}", "epochs=3", *NEEDS.get(request.param, ())]
    if kind.default_domains:
        keys += [f"domains={tiny},{tiny}:mirror", "lifelong.threshold=1e9"]
    return (*keys, *["shift=0.1"] * ("shift" in kind.model_fields))


def longer(method):
    return (*method, *(LONGER if "shift=0.1" in method else ("epochs=25", "vae.batch=16")))


def has_learnt(job):
    # A grey image has an SL of 7 on the blobs, and their noise alone makes 1.9.
    metrics = job.metrics(job.stage)
    return metrics["score"] < 3 if "ssim" in metrics else metrics["score"] > 0.8


def digests(manifests):
    return [(manifest.digest, *manifest.metrics.values()) for manifest in manifests.values()]


def test_a_method_depends_on_its_seed_alone(prepare, method, tmp_path):
    found = []
    for run, seed in enumerate((0, 0, 1)):
        torch.manual_seed(run)
        space, store = prepare(*method, f"seed={seed}", f"out={tmp_path / str(run)}")
        found.append(digests(train_here(space.stage({}), store).manifests))
    assert found[0] == found[1]
    assert not set(found[0]) & set(found[2])


@pytest.mark.parametrize("precision", ["float32", pytest.param("bfloat16", marks=SLOW_IF_EMULATED)])
@on_each_device
def test_a_method_stopped_after_every_epoch_ends_bit_identical(prepare, method, tmp_path, precision, device):
    """On a GPU the whole run replays a recorded step, and the epochs of the stopped one are too short to record one."""
    check_restarts(prepare, (*method, f"precision={precision}"), tmp_path, device)


def test_epochs_of_several_passes_restart_bit_identical(prepare, tmp_path):
    check_restarts(prepare, ("method=mclwp_s", "epochs=3", "epoch_steps=4", "shift=0.1", *SELF_LABEL), tmp_path, "cpu")


def check_restarts(prepare, keys, tmp_path, device):
    space, store = prepare(*keys)
    whole = train_here(space.stage({}), store, device)
    _, store = prepare(*keys, f"out={tmp_path / 'interrupted'}")
    manifests, restarts = {}, 0
    for key, stage in whole.stage.lineage.items():
        while key not in manifests:
            running = Job(stage, store, manifests, device).run()
            try:
                next(running)
                running.close()
                restarts += 1
                assert store.find(key) is None
            except StopIteration as end:
                manifests[key] = end.value
    assert restarts >= 2 * sum(stage.epochs > 1 for stage in whole.stage.lineage.values())
    assert digests(manifests) == digests(whole.manifests)
    assert [m.curve for m in manifests.values()] == [m.curve for m in whole.manifests.values()]
    assert not [file for file in store.listing("stages", recursive=True) if file.base_name == "checkpoint"]


def test_the_loop_leaves_batch_norm_as_it_found_it(prepare):
    """A stage that trains in rounds would otherwise differ after a restart, which builds its network anew."""
    space, store = prepare("method=uncompressed")
    job = Job(space.stage({}), store, {})
    network = job.stage.untrained(job)
    list(fit_task(job, network, job.stage.schedule))
    assert {module.momentum for module in network.modules() if hasattr(module, "momentum")} == {0.1}


def test_a_checkpoint_is_written_while_training_goes_on(prepare, monkeypatch):
    monkeypatch.setattr(jobs, "CHECKPOINT_SECONDS", 0)
    space, store = prepare("method=uncompressed", "epochs=3")
    running = Job(space.stage({}), store, {}).run()
    next(running)
    assert len(store.checkpoint(space.stage({}).key, {})[0].curve) == 1


def check_export(job, folder):
    for name, network in job.stage.networks(job).items():
        export(network, job.setup.data.shape, folder / f"{name}.pt2")
        loaded = torch.export.load(folder / f"{name}.pt2").module()
        for rows in (1, 7):
            signals = job.validation.scaled(job.validation.stored[:rows])
            torch.testing.assert_close(loaded(signals), network.eval()(signals), rtol=1e-4, atol=1e-4)


def test_a_method_exports_what_it_scored(prepare, method, tmp_path):
    space, store = prepare(*method)
    job = train_here(space.stage({}), store)
    assert job.score(job.stage.networks(job)["student"]) == job.metrics(job.stage)["score"]
    check_export(job, tmp_path)


def test_a_method_learns(prepare, method):
    space, store = prepare(*longer(method))
    assert has_learnt(train_here(space.stage({}), store))


@pytest.mark.parametrize(
    ("shape", "layout", "measurement"),
    [
        ((40, 1), "lc", "5x1"),
        ((5, 5, 30), "hwc", "2x2x4"),
        ((6, 6, 6, 1), "dhwc", "2x2x2x1"),
        ((14, 9, 3), "hwc", "4x2x2"),
    ],
)
@pytest.mark.parametrize("name", ["mclwp", "mcl"])
@on_each_device
def test_other_signals_with_regression_targets(prepare, save_blobs, tmp_path, shape, layout, measurement, name, device):
    def change(arrays):
        return {key: 1000.5 + 100.0 * value if key[0] == "y" else 3.7 * value - 500 for key, value in arrays.items()}

    keys = (f"data={save_blobs(shape, change)}", f"dataset.layout={layout}", f"measurement={measurement}")
    space, store = prepare(*keys, f"method={name}", "epochs=12", "distil.batch=16", "finetune.batch=16", "shift=0.1")
    job = train_here(space.stage({}), store, device)
    assert (space.metric.name, space.metric.maximise) == ("rmse", False)
    assert job.metrics(job.stage)["score"] < 0.7 * 100 * math.sqrt(2 / 3)  # The targets' own deviation.
    check_export(Job(job.stage, store, job.manifests), tmp_path)


@pytest.mark.parametrize("batch", [2, 149, 150, 151, 1000])
def test_any_length_of_data_suits_any_batch(prepare, batch):
    space, store = prepare("method=uncompressed", "epochs=1", f"classifier.batch={batch}")
    job = train_here(space.stage({}), store)
    assert math.isfinite(job.manifests[job.stage.key].curve[0]["loss"])


@pytest.mark.gpu
def test_a_method_learns_on_cuda_and_scores_alike_on_the_cpu(prepare, method):
    space, store = prepare(*longer(method))
    job = train_here(space.stage({}), store, "cuda")
    on_cpu = Job(job.stage, store, job.manifests)
    assert has_learnt(job)
    assert on_cpu.score(job.stage.networks(on_cpu)["student"]) == pytest.approx(
        job.metrics(job.stage)["score"], abs=0.05
    )
