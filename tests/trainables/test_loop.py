import itertools

import numpy as np
import pytest
import torch

from trainables.batches import Signals
from trainables.errors import DivergedError
from trainables.job import Job, train_here
from trainables.loop import fit, rate_at
from trainables.settings import Schedule


def test_the_paper_recipe_has_the_papers_rates(prepare):
    settings = prepare("recipe=paper", "epochs=null")[0].request.settings({})

    def runs(schedule):
        rates = [round(rate_at(schedule, (epoch + 0.5) / schedule.epochs), 9) for epoch in range(schedule.epochs)]
        return [(rate, len(list(run))) for rate, run in itertools.groupby(rates)]

    assert settings.epoch_steps == 0
    assert runs(settings.distil) == [(1e-3, 80), (1e-4, 40), (1e-5, 40)]
    assert runs(settings.sensing) == [(1e-3, 20), (1e-4, 70), (1e-5, 40)]


def test_one_cycle_rises_to_the_rate_and_falls_to_nothing():
    assert [rate_at(Schedule(rate=1), done) for done in (0, 0.1, 0.2, 0.6, 1)] == pytest.approx([0, 0.5, 1, 0.5, 0])


def test_max_norm_limits_each_output_unit(prepare):
    space, store = prepare("teacher.max_norm=0.3")
    job = train_here(space.stage({}).teacher, store)
    kinds = (torch.nn.Conv2d, torch.nn.ConvTranspose2d)
    for layer in (layer for layer in job.stage.frozen(job).modules() if isinstance(layer, kinds)):
        units = layer.weight.transpose(0, 1) if layer.transposed else layer.weight
        assert units.flatten(1).norm(dim=1).max() <= 0.3001


@pytest.mark.parametrize(("batch", "steps"), [(200, 16), (50, 15), (18, 16), (16, 9), (5, 30)])
def test_an_epoch_goes_through_small_data_whole_as_often_as_fits(prepare, batch, steps):
    space, store = prepare("method=uncompressed", "epoch_steps=16")
    job, layer, seen = Job(space.stage({}), store, {}), torch.nn.Linear(1, 1), []

    def loss(batch):
        seen.append(batch.rows)
        return layer.weight.sum()

    list(fit(job, layer, Schedule(epochs=1, batch=batch), loss, error=lambda: 0.0))
    assert len(seen) == steps
    for order in torch.cat(seen).view(-1, 150):
        assert sorted(order.tolist()) == list(range(150))


def test_the_best_epoch_is_kept(prepare, monkeypatch):
    scores, seen = iter([0.2, 0.9, 0.4]), []

    def score(job, network):
        seen.append({name: tensor.clone() for name, tensor in network.state_dict().items()})
        return next(scores)

    monkeypatch.setattr(Job, "score", score)
    space, store = prepare("method=uncompressed", "epochs=3")
    job = train_here(space.stage({}), store)
    assert job.metrics(job.stage)["score"] == 0.9
    torch.testing.assert_close(job.tensors(job.stage), seen[1], rtol=0, atol=0)


def test_divergence_is_an_error_and_leaves_no_output(prepare):
    space, store = prepare("method=uncompressed", "classifier.rate=1e30")
    with pytest.raises(DivergedError, match="classifier diverged"):
        train_here(space.stage({}), store)
    assert store.find(space.stage({}).key) is None


@pytest.mark.parametrize("flips", [False, True])
def test_augmentation_gives_every_shift_and_flip_and_nothing_else(prepare, flips):
    data = prepare()[0].data.model_copy(update={"shape": (10, 20, 2), "flips": flips, "offset": 0, "scale": 1})
    image = np.random.default_rng(0).integers(256, size=data.shape, dtype=np.uint8)
    signals = Signals(data, torch.tensor(image).repeat(600, 1, 1, 1), torch.zeros(600))
    views = signals.augmented(0.1, torch.Generator().manual_seed(0))
    padded = np.pad(image, [(1, 1), (2, 2), (0, 0)], mode="edge")
    crops = [padded[top : top + 10, left : left + 20] for top in range(3) for left in range(5)]
    expected = {crop[:, ::step].tobytes() for crop in crops for step in ((1, -1) if flips else (1,))}
    assert {view.byte().numpy().tobytes() for view in views[torch.arange(600)]} == expected
    assert torch.equal(views[torch.tensor([7, 3])], views[torch.arange(600)][[7, 3]])
