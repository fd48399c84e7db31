import numpy as np
import pytest

from trainables.data.settings import DatasetSettings
from trainables.data.unlabelled import read_array, read_signals
from trainables.errors import InputError

DEFAULTS = DatasetSettings()


def test_images_come_in_input_order_under_their_names(clean, folders, images, tmp_path):
    root = folders("new", images[:3], ["b", "a/deep", "b"])
    (root / "list.csv").write_text("path\nb/2.png\nb/0.png\n")
    for path, names, rows in [
        (root, ["a/deep/1.png", "b/0.png", "b/2.png"], [1, 0, 2]),
        (root / "list.csv", ["b/2.png", "b/0.png"], [2, 0]),
        (root / "b/2.png", ["2.png"], [2]),
    ]:
        found, signals = read_signals(str(path), clean.dataset, DEFAULTS)
        assert found == names
        np.testing.assert_array_equal(signals, images[rows])


@pytest.mark.parametrize("saved", [lambda x: x, lambda x: x / 255, lambda x: np.moveaxis(x, -1, -3)])
@pytest.mark.parametrize("rows", [slice(3), 0])
def test_arrays_are_brought_to_the_stored_form(clean, images, tmp_path, saved, rows):
    np.save(tmp_path / "new.npy", saved(images[rows]))
    _, signals = read_signals(str(tmp_path / "new.npy"), clean.dataset, DEFAULTS)
    np.testing.assert_array_equal(signals, images[rows].reshape(-1, 8, 10, 3))


def test_training_files_decode_as_they_did_for_training(load, folders, images, labels):
    root = folders("data", images[..., 0].astype(np.uint16) * 9, labels)
    source = load(root, size="5x5")
    _, signals = read_signals(str(root), source.dataset, DatasetSettings(size="5x5"))
    assert {row.tobytes() for row in source.splits["train"].signals} < {row.tobytes() for row in signals}


def test_a_colour_photo_of_another_size_fits_a_grey_model(load, npz, folders, images, labels):
    dataset = load(npz(x_train=images[..., 0], y_train=labels)).dataset
    root = folders("new", [np.full((40, 40, 3), (200, 100, 0), np.uint8)], ["."])
    np.testing.assert_array_equal(read_signals(str(root), dataset, DEFAULTS)[1], np.full((1, 8, 10, 1), 118))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (lambda x: {"x": x[:, :5]}, "the training signals are 8×10×3"),
        (lambda x: {"x": x * 257.0}, "same units"),
        (lambda x: {"x_train": x, "x_test": x}, "does not say which"),
    ],
)
def test_signals_that_cannot_fit_are_refused(clean, npz, images, arrays, message):
    with pytest.raises(InputError, match=message):
        read_signals(str(npz(**arrays(images))), clean.dataset, DEFAULTS)


@pytest.mark.parametrize("text", ["1.5,-2\n3,4e1\n", "\ufeffz 1;z 2\r\n1,5;-2\r\n\r\n3;40\r\n", "1.5 -2\n3  40"])
def test_a_table_of_numbers_is_read_with_or_without_a_header(tmp_path, text):
    (tmp_path / "z.csv").write_text(text, encoding="utf-8")
    assert read_array(str(tmp_path / "z.csv")).tolist() == [[1.5, -2], [3, 40]]


@pytest.mark.parametrize(
    ("text", "message"),
    [("1,2\n3,nan", "line 2: 'nan'"), ("1,2\n3,4,5", "line 2 has 3"), (",a\n0,4", "index"), ("a,b", "no numbers")],
)
def test_a_broken_table_of_numbers_is_named(tmp_path, text, message):
    (tmp_path / "z.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_array(str(tmp_path / "z.csv"))


def test_plain_arrays_are_read_but_objects_are_not(npz, tmp_path):
    assert read_array(str(npz(z=[[1.5, 2]]))).tolist() == [[1.5, 2]]
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(InputError, match="never loaded"):
        read_array(str(tmp_path / "objects.npy"))
