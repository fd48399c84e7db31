import numpy as np
import pytest
import torch
from torch.distributions import Categorical, kl_divergence

from trainables.batches import Batch
from trainables.compressive import pipelines, self_label, student, teacher
from trainables.compressive.self_label import enlarged
from trainables.errors import InputError
from trainables.job import Job, train_here

SEMI = ("method=mclwp_s", "labelled_fraction=0.2", "self_label.round_epochs=2", "self_label.confidence=0.4")


def digests(job):
    return [manifest.digest for manifest in job.manifests.values()]


def loss_and_network(monkeypatch, stage, job):
    """What a stage hands to the loop, ready for epoch 1."""
    handed = []

    def fit(job, network, schedule, loss, before_epoch=lambda epoch: None, **_):
        before_epoch(1)
        handed.extend([loss, network.eval()])
        yield

    for module in (teacher, student):
        monkeypatch.setattr(module, "fit", fit)
    next(stage.train(Job(stage, job.store, job.manifests)))
    return handed


@pytest.mark.parametrize("kind", ["classifier", "autoencoder", "teacher", "sensing", "synthesis", "distil"])
def test_each_stage_minimises_the_papers_loss(prepare, monkeypatch, kind):
    space, store = prepare("distil.weight=3", "shift=0.2")
    job = train_here(space.stage({}), store)
    stage = next(stage for stage in job.stage.lineage.values() if stage.kind == kind)
    loss, network = loss_and_network(monkeypatch, stage, job)
    rows = torch.arange(5, 25)
    y, labels, prior = job.augmented(1)[rows], job.train.targets[rows], job.stage.teacher.frozen(job)
    if kind == "distil":
        s, t = Categorical(logits=network(y)), Categorical(logits=prior(y))
        expected = (-s.log_prob(labels) + 3 * (kl_divergence(s, t) + kl_divergence(t, s))).mean()
    elif kind in ("classifier", "teacher"):
        expected = -Categorical(logits=network(y)).log_prob(labels).mean()
    else:
        target = {"autoencoder": y, "sensing": prior.sensing(y), "synthesis": prior.synthesis(prior.sensing(y))}[kind]
        expected = (network(y) - target).abs().mean()
    torch.testing.assert_close(loss(Batch(y, rows)), expected, rtol=1e-4, atol=1e-5)


def test_the_teacher_does_not_change_during_transfer(prepare, monkeypatch):
    space, store = prepare()
    monkeypatch.setattr(pipelines, "_STORED_NUMBERS", 0)
    used, frozen = [], teacher.TrainTeacher.frozen
    monkeypatch.setattr(teacher.TrainTeacher, "frozen", lambda self, job: used.append(frozen(self, job)) or used[-1])
    job = train_here(space.stage({}), store)
    assert len(used) == 5
    for network in used:
        torch.testing.assert_close(dict(network.state_dict()), job.tensors(job.stage.teacher), rtol=0, atol=0)


def test_stored_predictions_teach_as_the_live_teacher_does(prepare, monkeypatch):
    space, store = prepare("shift=0.2")
    stored = train_here(space.stage({}), store)
    monkeypatch.setattr(pipelines, "_STORED_NUMBERS", 0)
    live = train_here(space.stage({}), store)
    assert (stored.stage.predictions.stored_epochs, live.stage.predictions.stored_epochs) == (2, 0)
    losses = [[epoch["loss"] for epoch in job.manifests[job.stage.key].curve] for job in (stored, live)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "from_teacher"),
    [
        ((), {"task"}),
        (("synthesis.transfer=false",), {"task"}),
        (("synthesis.transfer=false", "sensing.transfer=false", "distil.weight=0"), {"task"}),
        (("synthesis.transfer=0", "sensing.transfer=0", "distil.weight=0", "distil.untaught_start=random"), set()),
    ],
)
def test_the_student_starts_from_what_was_transferred(prepare, monkeypatch, arguments, from_teacher):
    space, store = prepare(*arguments)
    job = train_here(space.stage({}), store)
    start = loss_and_network(monkeypatch, job.stage, job)[1].state_dict()

    def parts_equal_to(stage):
        stored = job.tensors(stage) if stage else {}
        same = {name: name in stored and torch.equal(value, stored[name]) for name, value in start.items()}
        return {part for part in ("sensing", "synthesis", "task") if all(same[n] for n in same if n.startswith(part))}

    assert parts_equal_to(job.stage.teacher) == from_teacher
    assert (
        parts_equal_to(job.stage.transferred)
        == [{"sensing", "synthesis"}, {"sensing"}, set(), set()][min(3, len(arguments))]
    )


def test_a_random_sensor_stays_as_it_started(prepare):
    space, store = prepare("method=random_sensing")
    job = train_here(space.stage({}), store)
    started = job.stage.untrained(job)[0].state_dict()
    torch.testing.assert_close(job.stage.networks(job)["student"][0].state_dict(), started, rtol=0, atol=0)


def test_only_unlabelled_rows_at_or_above_rho_are_labelled():
    logits = torch.tensor([[0.1, 0.9], [0.5, 0.5], [0.6, 0.4], [0.2, 0.8]]).log()
    assert enlarged(torch.tensor([0, -1, -1, -1]), logits, 0.7).tolist() == [0, -1, -1, 1]
    assert enlarged(torch.tensor([0, -1, -1, -1]), logits, 0.5).tolist() == [0, 0, 0, 1]


def test_self_labelling_follows_algorithm_2(prepare, monkeypatch):
    space, store = prepare(*SEMI, "self_label.confidence=0.9", "self_label.rounds=9")
    stage = space.stage({}).teacher
    job = train_here(stage.classifier, store)
    manifests = job.manifests | train_here(stage.autoencoder, store).manifests
    # Confident predictions by round. Row 40 changes its mind and row 0 is labelled: both must keep their label.
    script = iter([{40: 1, 41: 2, 0: 2}, {40: 2, 50: 0}, {41: 0}, {60: 1}])
    rounds, trained_on = [], []

    def predict(network, signals):
        logits = torch.zeros(len(signals), 3)
        for row, label in next(script).items() if len(signals) == 150 else ():
            logits[row, label] = 9
        return logits

    def fit(job, network, schedule, loss, rows, first_epoch):
        rounds.append((rows.tolist(), first_epoch, schedule.epochs))
        trained_on.append(job.state.get("labels"))
        return real_fit(job, network, schedule, loss, rows=rows, first_epoch=first_epoch)

    real_fit, job = self_label.fit, Job(stage, store, manifests)
    monkeypatch.setattr(self_label, "fit", fit)
    monkeypatch.setattr(job, "predict", predict)
    list(job.run())
    labelled = list(range(30))
    assert rounds == [(labelled, 0, 2), ([*labelled, 40, 41], 2, 2), ([*labelled, 40, 41, 50], 4, 2)]
    assert trained_on[-1][[0, 40, 41, 50]].tolist() == [job.train.targets[0], 1, 2, 0]
    assert [epoch["accepted"] for epoch in job.curve if "accepted" in epoch] == [2, 1, 0]


@pytest.mark.parametrize(("epoch_steps", "rows_seen"), [(0, (30, 126)), (12, (120, 126))])
def test_the_estimate_of_self_labelling_counts_repeated_rows(prepare, epoch_steps, rows_seen):
    teacher = prepare(*SEMI, "teacher.batch=10", f"epoch_steps={epoch_steps}")[0].stage({}).teacher
    first, later = rows_seen
    assert teacher.work * first == pytest.approx(2 * (first + 2 * later))


def test_scrambling_hidden_labels_changes_no_weight(prepare, tmp_path):
    space, store = prepare(*SEMI, "epochs=4")
    honest = train_here(space.stage({}), store)
    space, store = prepare(*SEMI, "epochs=4", f"out={tmp_path / 'scrambled'}")
    targets = np.load(f"{store.root}/data/{space.data.fingerprint}/train_targets.npy", mmap_mode="r+")
    targets[30:] = (targets[30:] + 1) % 3
    targets.flush()
    scrambled = train_here(space.stage({}), store)
    assert digests(scrambled) == digests(honest)
    assert (
        scrambled.metrics(scrambled.stage)["teacher_label_accuracy"]
        != honest.metrics(honest.stage)["teacher_label_accuracy"]
    )


def test_truly_unlabelled_signals_are_learnt_from(prepare, save_blobs):
    data = save_blobs(change=lambda arrays: arrays | {"x_unlabelled": 255 - arrays["x_train"][:40]})
    space, store = prepare(f"data={data}", *SEMI, "labelled_fraction=1")
    job = train_here(space.stage({}), store)
    assert (len(job.train), len(job.train.targets), len(job.tensors(job.stage.predictions)["labels"])) == (190, 150, 40)
    assert job.metrics(job.stage)["teacher_accepted"] > 0


def test_methods_share_the_stages_that_they_have_in_common(prepare):
    def kinds_shared(first, second):
        one, other = (prepare(*arguments)[0].stage({}).lineage for arguments in (first, second))
        return {one[key].kind for key in one.keys() & other.keys()}

    for method in ("mcl", "mclwop", "random_sensing", "uncompressed"):
        assert kinds_shared((), (f"method={method}",)) == {"classifier"}
    assert kinds_shared((), SEMI) == {"autoencoder"}
    assert kinds_shared(("labelled_fraction=0.2",), SEMI) == {"classifier"}


def test_self_labelling_is_refused_for_regression(prepare, save_blobs):
    data = save_blobs(change=lambda arrays: {k: v + 0.5 if k[0] == "y" else v for k, v in arrays.items()})
    with pytest.raises(InputError, match="regression"):
        prepare(f"data={data}", *SEMI)[0].checked()
