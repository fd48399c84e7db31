import numpy as np
import pytest

from trainables.errors import InputError


@pytest.fixture
def uneven():
    return np.random.default_rng(1).normal(size=(400, 12)), np.repeat([0, 1, 2], [240, 120, 40])


def rows_of(split):
    return {row.tobytes() for row in split.signals}


def test_carved_splits_hold_the_classes_in_proportion(load, npz, uneven):
    source = load(npz(x_train=uneven[0], y_train=uneven[1]), test=0.25)
    assert np.bincount(source.test().targets).tolist() == [60, 30, 10]
    assert np.bincount(source.splits["validation"].targets).tolist() == [36, 18, 6]


def test_every_prefix_of_the_training_split_is_stratified(load, npz, uneven):
    targets = load(npz(x_train=uneven[0], y_train=uneven[1])).splits["train"].targets
    counts = np.cumsum(np.eye(3)[targets], axis=0)
    assert np.abs(counts - np.arange(1, len(targets) + 1)[:, None] * [0.6, 0.3, 0.1]).max() < 2
    assert set(targets[:3]) == {0, 1, 2}


def test_only_the_split_seed_moves_the_splits(load, npz, uneven):
    signals, labels = uneven
    order = np.random.default_rng(2).permutation(400)
    file = npz(x_train=signals, y_train=labels)
    assert load(npz(x_train=signals[order], y_train=labels[order])).fingerprint() == load(file).fingerprint()
    assert rows_of(load(file, validation=0.3).test()) == rows_of(load(file).test())
    assert rows_of(load(file, split_seed=1).test()) != rows_of(load(file).test())


def test_equal_signals_stay_in_one_split_even_with_different_labels(load, npz, uneven):
    signals, labels = uneven
    source = load(npz(x_train=np.tile(signals, (2, 1)), y_train=np.concatenate([labels, labels[::-1]])))
    splits = [rows_of(split) for split in (source.splits["train"], source.splits["validation"], source.test())]
    assert [len(rows) for rows in splits] == [280, 60, 60]
    assert len(set.union(*splits)) == 400
    assert any("different labels" in note for note in source.notes)


def test_a_class_of_one_row_stays_in_training(load, npz, uneven):
    signals, labels = uneven
    labels[0] = 3
    source = load(npz(x_train=signals, y_train=labels), test=0.49, validation=0.49)
    assert 3 in source.splits["train"].targets
    assert "The validation split has no signal of '3'." in source.notes


def test_regression_splits_span_the_targets(load, npz, uneven):
    source = load(npz(x_train=uneven[0], y_train=np.arange(400) + 0.5))
    assert np.bincount((source.test().targets[:, 0] // 40).astype(int)).tolist() == [6] * 10


def test_scaling_comes_from_the_training_split_alone(load, npz, uneven):
    signals, labels = uneven
    source = load(npz(x_train=signals, y_train=labels, x_val=signals[::9] * 50, y_val=labels[::9]))
    seen = (source.splits["train"].signals - source.dataset.offset) * source.dataset.scale
    assert (seen.min(), seen.max()) == pytest.approx((0, 1), abs=1e-6)


def test_too_few_rows_are_refused(load, npz, images):
    with pytest.raises(InputError, match="too few"):
        load(npz(x_train=images[:3], y_train=[0, 1, 0]))
