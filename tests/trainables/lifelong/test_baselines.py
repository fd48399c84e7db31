"""What is particular to each baseline. The contract suite checks what they have in common."""

import pytest
import torch

from trainables.job import train_here
from trainables.lifelong.limix_stu import LearnLimix


@pytest.fixture
def trained(prepare, three_domains):
    def trained(*keys):
        space, store = prepare(three_domains, *keys)
        return train_here(space.stage({}), store)

    return trained


def unchanged(job, network):
    """The names of the network's weights that the first and the last domain stored alike, and all its names."""
    first, *_, last = (job.tensors(step) for step in job.stage.last.sequence)
    names = {name for name in first if name.startswith(network)}
    return {name for name in names if torch.equal(first[name], last[name])}, {name: first[name] for name in names}


def test_a_batch_ensemble_freezes_its_shared_weights_and_counts_them_once(trained):
    job = trained("method=be_stu")
    same, weights = unchanged(job, "member")
    assert same == {name for name in weights if name.endswith("original")} != set()
    size = sum(weight.numel() * (1 if name in same else 3) for name, weight in weights.items())
    assert job.metrics(job.stage)["teacher_size"] == size


def test_limix_experts_share_a_trunk_and_the_best_is_reused(trained):
    job = trained("method=limix_stu", "lifelong.threshold=0")
    same, weights = unchanged(job, "expert")
    assert len(same) == 2 * 5
    size = sum(weight.numel() * (1 if name in same else 3) for name, weight in weights.items())
    assert job.metrics(job.stage)["teacher_size"] == size
    assert [LearnLimix.chosen(job.stage.last, [9, 4, 7], threshold) for threshold in (3, 4, 100)] == [3, 1, 1]


def test_lgm_gains_one_category_per_domain(trained):
    job = trained("method=lgm")
    images = job.validation.scaled(job.validation.stored[:5])
    for count, step in enumerate(job.stage.last.sequence, 1):
        categories = step.student(job).encoder(images)[:, 6:]
        assert (categories > 0).sum(1).tolist() == [count] * 5
        torch.testing.assert_close(categories.sum(1), torch.ones(5))


def test_lts_replays_earlier_domains_in_equal_shares_and_keeps_the_new_images(trained):
    job = trained("method=lts")
    stage, new = job.stage.last.gan, torch.full((12, 12, 12, 1), 7.0)
    images, domains = stage.gan(job, stage).replayed(new, 2)
    assert domains.bincount().tolist() == [4, 4, 4]
    assert torch.equal((images == 7).flatten(1).all(1), domains == 2)
