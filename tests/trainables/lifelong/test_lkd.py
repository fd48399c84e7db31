import pytest
import torch

from trainables.errors import InputError
from trainables.job import train_here
from trainables.store import Store


@pytest.fixture
def trained(prepare, three_domains):
    def trained(*keys):
        space, store = prepare("method=lkd", three_domains, *keys)
        return train_here(space.stage({}), store)

    return trained


def experts(job):
    return job.metrics(job.stage)["experts"]


@pytest.mark.parametrize("similarity", ["elbo", "cosine"])
def test_threshold_zero_expands_every_time_and_a_huge_one_never(trained, similarity):
    assert experts(trained("lifelong.threshold=0", f"lifelong.similarity={similarity}")) == 3
    assert experts(trained("lifelong.threshold=1e12", f"lifelong.similarity={similarity}")) == 1


def test_thresholds_and_measures_that_decide_alike_share_every_stage(trained):
    first, second = trained("lifelong.threshold=1e9"), trained("lifelong.threshold=3", "lifelong.similarity=cosine")
    assert first.manifests == second.manifests


def test_the_experts_never_pass_their_size_limit(trained):
    one = trained("lifelong.threshold=1e12")
    size = int(one.metrics(one.stage)["experts_size"])
    assert size == sum(weight.numel() for weight in one.stage.networks(one)["teacher"].parameters())
    assert experts(trained("lifelong.threshold=0", f"lifelong.size_limit={3 * size - 1}")) == 2
    with pytest.raises(InputError, match="less than one expert"):
        trained(f"lifelong.size_limit={size - 1}")


def test_a_domain_stage_opens_its_own_data_alone(trained, monkeypatch):
    opened, split = [], Store.split
    monkeypatch.setattr(Store, "split", lambda self, data, name: opened.append((data, name)) or split(self, data, name))
    data = trained("lifelong.threshold=1e12").setup.data
    first, second, third = data.domains
    assert [each for each, name in opened if name == "train"] == [first, second, second, third, third]
    assert opened[-1] == (data, "validation")


def test_a_stream_is_never_flipped(trained):
    plain, flipped = (trained("lifelong.threshold=0", f"dataset.flips={flips}").stage.last for flips in (False, True))
    assert plain.key == flipped.key


def test_only_the_chosen_expert_changes(trained):
    job = trained("lifelong.threshold=0")
    before, after = (step.experts(job) for step in job.stage.last.sequence[1:])
    for old, new in zip(before, after[:2], strict=True):
        assert all(map(torch.equal, old.parameters(), new.parameters()))


@pytest.mark.parametrize("threshold", [0, 1e12])
def test_replay_keeps_what_fine_tuning_forgets(trained, tiny, threshold):
    keys = (f"domains={tiny},{tiny}:rotate", "epochs=20", "vae.batch=16")
    kept, lost = trained(*keys, f"lifelong.threshold={threshold}"), trained(*keys, "method=finetuned_vae")
    assert kept.metrics(kept.stage)["forgetting"] < 0.75 * lost.metrics(lost.stage)["forgetting"]
    curve = kept.manifests[kept.stage.key].curve
    assert curve[1]["sl_2"] < curve[0]["sl_2"] / 2
    assert kept.metrics(kept.stage)["score"] == pytest.approx((curve[1]["sl_1"] + curve[1]["sl_2"]) / 2)


def test_each_of_the_five_values_changes_the_joint_student(prepare, three_domains):
    keys = ("lifelong.threshold=0", "self_label.round_epochs=6", "self_label.confidence=0.34", "self_label.rounds=2")
    space, store = prepare("method=joint", three_domains, "pool=90", *keys)
    changes = {
        "lifelong.threshold": 1e12,
        "teacher.capacity": "Pstar",
        "distil.weight": 3,
        "self_label.confidence": 0.99,
        "self_label.round_epochs": 5,
    }
    jobs = [train_here(space.stage(params), store) for params in ({}, *({k: v} for k, v in changes.items()))]
    assert len({job.manifests[job.stage.key].digest for job in jobs}) == 6


def test_the_joint_student_sees_the_kept_labels_and_the_pool_and_weighs_domains_alike(prepare, tiny, save_blobs):
    small = save_blobs(change=lambda arrays: {name: array[: len(array) // 3] for name, array in arrays.items()})
    keys = (f"domains={tiny},{small}:invert", "dataset.size=12x12", "pool=50", "lifelong.threshold=0")
    space, store = prepare("method=joint", *keys, "self_label.round_epochs=1")
    job = train_here(space.stage({}), store)
    assert (len(job.train), len(job.train.targets)) == (20 + 50, 20)
    assert torch.equal(job.train.stored[20:], job.tensors(job.setup.pool)["signals"])

    answers = job.validation.targets + job.validation.domains  # Right in the larger domain alone.
    assert job.judge(torch.nn.functional.one_hot(answers).float(), job.validation) == 0.5
