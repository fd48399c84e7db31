import gzip
from pathlib import Path

import numpy as np
import pytest

from trainables.errors import InputError


@pytest.mark.parametrize(
    "saved",
    [
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: x / 255,
        lambda x: (x / 255).astype(np.float16),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">i4"),
        np.asfortranarray,
    ],
)
def test_the_way_pixels_are_saved_does_not_matter(load, npz, clean, images, labels, saved):
    source = load(npz(x_train=saved(images), y_train=labels))
    assert source.dataset == clean.dataset
    assert source.splits["train"].signals.dtype == np.uint8


@pytest.mark.parametrize(
    ("saved", "classes"),
    [
        (lambda y: y + 1, ("1", "2", "3")),
        (lambda y: np.array([2, 10, 100])[y], ("2", "10", "100")),
        (lambda y: y[:, None].astype(float), ("0", "1", "2")),
        (lambda y: np.eye(3)[y], ("0", "1", "2")),
        (lambda y: np.array([b"c2", b"c10", b"d"])[y], ("c2", "c10", "d")),
        (lambda y: np.array(["<b>", "=1+1", "a@b"])[y], ("<b>", "=1+1", "a@b")),
    ],
)
def test_the_way_labels_are_saved_does_not_matter(load, npz, clean, images, labels, saved, classes):
    source = load(npz(x_train=images, y_train=saved(labels)))
    assert (source.fingerprint(), source.dataset.classes) == (clean.fingerprint(), classes)


def test_class_names_follow_their_labels(load, npz, clean, images, labels):
    source = load(npz(x_train=images, y_train=2 - labels, classes=["c", "b", "a"]))
    assert (source.fingerprint(), source.dataset.classes) == (clean.fingerprint(), ("a", "b", "c"))


def test_medmnist_and_keras_keys_read_alike(load, npz, images, labels):
    arrays = images[:18], labels[:18], images[18:24], labels[18:24], images[24:], labels[24:]
    keras = ("X_train", "y_train", "x_valid", "y_valid", "x_test", "Y_Test")
    medmnist = ("train_images", "train_labels", "val_images", "val_labels", "test_images", "test_labels")
    first, second = (load(npz(**dict(zip(keys, arrays, strict=True)))) for keys in (keras, medmnist))
    assert first.fingerprint() == second.fingerprint()
    assert (first.dataset.train, first.dataset.validation, len(first.test().targets)) == (18, 6, 6)


@pytest.mark.parametrize(("training", "test"), [(1, 255), (255, 1)])
def test_splits_in_different_units_are_brought_together(load, npz, images, labels, training, test):
    smooth = np.clip(images + 0.3, 0, 255) if training == 255 else images
    source = load(npz(x_train=smooth / training, y_train=labels, x_test=images[:1] / test, y_test=[0]))
    np.testing.assert_allclose(source.test().signals * source.dataset.scale, images[:1] / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("saved", "layout", "shape"),
    [
        ((50,), "auto", (50, 1)),
        ((2, 50), "auto", (50, 2)),
        ((12, 200), "cl", (200, 12)),
        ((9, 9), "auto", (9, 9, 1)),
        ((20, 5, 6), "chw", (5, 6, 20)),
        ((5, 6, 7), "hwd", (7, 5, 6, 1)),
        ((2, 5, 6, 7), "auto", (5, 6, 7, 2)),
    ],
)
def test_signals_of_any_rank_end_with_channels_last(load, npz, labels, saved, layout, shape):
    signals = np.random.default_rng(0).normal(size=(30, *saved))
    source = load(npz(x_train=signals, y_train=labels, x_test=signals[:3], y_test=labels[:3]), layout=layout)
    assert source.dataset.shape == source.test().signals.shape[1:] == shape
    assert len(source.leaks()) > 0  # The test rows were arranged as the training rows were.


@pytest.mark.parametrize("saved", [(12, 200), (8, 8, 8), (9, 9, 30), (3, 8, 3)])
def test_axes_that_can_be_read_in_two_ways_need_a_layout(load, npz, labels, saved):
    with pytest.raises(InputError, match=r"x_train holds .* Set dataset\.layout"):
        load(npz(x_train=np.ones((30, *saved)), y_train=labels))


def test_a_split_in_other_units_is_pointed_out(load, npz, images, labels):
    source = load(npz(x_train=images / 127.5 - 1, y_train=labels, x_val=images, y_val=labels))
    assert source.notes[0].startswith("The validation split has values from 0 to 255, but")


def test_regression_targets_keep_their_units(load, npz, images):
    targets = np.stack([images[:, 0, 0, 0] * 100.5, images[:, 0, 0, 1] * -0.25], axis=1)
    source = load(npz(x_train=images, y_train=targets))
    train = source.splits["train"]
    assert (source.dataset.classes, source.dataset.outputs, train.targets.dtype) == ((), 2, np.float32)
    np.testing.assert_array_equal(train.targets, train.signals[:, 0, 0, :2] * [100.5, -0.25])


def test_whole_numbers_that_rarely_repeat_need_a_task(load, npz, images):
    file = npz(x_train=images, y_train=np.arange(30) + 20)
    with pytest.raises(InputError, match=r"dataset\.task=regression"):
        load(file)
    assert load(file, task="regression").splits["train"].targets.min() >= 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"x_train": np.where(np.arange(30)[:, None, None, None] == 7, np.nan, x)}, r"NaN.*from 0: 7\)"),
        (lambda x, y: {"x_train": x * 1e300}, "infinite"),
        (lambda x, y: {"x_train": x * 0, "x_val": x, "y_val": y, "x_test": x, "y_test": y}, "every value"),
        (lambda x, y: {"x_train": x * 1j}, "complex"),
        (lambda x, y: {"x_train": np.zeros((30, 1025, 1025), bool)}, "over the limit"),
        (lambda x, y: {"y_train": y[:-1]}, "30 signals but 29 labels"),
        (lambda x, y: {"y_train": y * 0}, "single class"),
        (lambda x, y: {"y_train": np.where(y, y, np.nan)}, "y_train has NaN"),
        (lambda x, y: {"y_train": [f"id{row}" for row in range(30)]}, "30 different labels"),
        (lambda x, y: {"y_train": y - 1}, r"x_train\[0\]: the label -1"),
        (lambda x, y: {"y_train": np.stack([y > 0, y > 1], 1)}, "several classes"),
        (lambda x, y: {"classes": ["a", "b"]}, r"y_train\[2\] is 2"),
        (lambda x, y: {"train_images": x}, "both hold"),
        (lambda x, y: {"x_val": x}, "no labels"),
        (lambda x, y: {"x_val": x[:, :4], "y_val": y}, "the training signals are 8×10×3"),
    ],
)
def test_broken_arrays_are_named(load, npz, images, labels, change, message):
    with pytest.raises(InputError, match=message):
        load(npz(**{"x_train": images, "y_train": labels} | change(images, labels)))


def test_pickled_arrays_are_never_loaded(load, npz, images, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    with pytest.raises(InputError, match="y_train cannot be read"):
        load(npz(x_train=images, y_train=np.array([Trap()] * 30)))
    assert not (tmp_path / "unpickled").exists()


def test_idx_files_read_like_arrays_packed_or_not(load, npz, images, labels, tmp_path):
    grey, raw = images[..., 0], tmp_path / "MNIST/raw"
    raw.mkdir(parents=True)
    content = b"\0\0\x08\x03" + np.array(grey.shape, ">u4").tobytes() + grey.tobytes()
    (raw / "train-images.idx3-ubyte").write_bytes(content)
    (raw / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(b"\0\0\x08\x01\0\0\0\x1e" + bytes(labels.tolist())))
    expected = load(npz(x_train=grey, y_train=labels)).fingerprint()
    assert load(raw.parent).fingerprint() == load(raw / "train-images.idx3-ubyte").fingerprint() == expected
    (raw / "train-images.idx3-ubyte").write_bytes(content[:-5])
    with pytest.raises(InputError, match="cut short"):
        load(raw)
