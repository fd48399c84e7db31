import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from trainables.data import images as image_files
from trainables.data.read import is_named, read
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError


def test_mnist5k_is_split_evenly_without_importing_torch(tmp_path):
    script = """
import sys, pathlib
from trainables.data.settings import DatasetSettings
assert "numpy" not in sys.modules
import numpy as np
from trainables.data.read import read
source = read("mnist5k", DatasetSettings(), pathlib.Path(sys.argv[1]))
splits = source.splits["train"], source.splits["validation"], source.test()
print([set(np.bincount(split.targets).tolist()) for split in splits], source.dataset.flips, "torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "[{350}, {75}, {75}] False False"


def test_folders_table_and_arrays_give_the_same_rows(load, clean, folders, images, labels):
    root = folders("photos", images, labels)
    table = root.parent / "photos.csv"
    table.write_text("path,label\n" + "".join(f"photos/{row % 3}/{row}.png,{row % 3}\n" for row in range(29, -1, -1)))
    for source in (load(root), load(table)):
        assert source.dataset == clean.dataset
        assert source.fingerprint() == clean.fingerprint()
        np.testing.assert_array_equal(source.splits["train"].signals, clean.splits["train"].signals)


def test_rows_keep_their_labels(clean, images, labels):
    label_of = {image.tobytes(): label for image, label in zip(images, labels, strict=True)}
    splits = (clean.splits["train"], clean.splits["validation"], clean.test())
    assert {row.tobytes(): target for s in splits for row, target in zip(s.signals, s.targets, strict=True)} == label_of


def test_one_pixel_or_one_label_changes_the_fingerprint(load, npz, clean, images, labels):
    pixel, label = images.copy(), labels.copy()
    pixel[4, 0, 0, 0] ^= 1
    label[4] = 0
    others = load(npz(x_train=pixel, y_train=labels)), load(npz(x_train=images, y_train=label))
    assert len({source.fingerprint() for source in (clean, *others)}) == 3


def test_a_given_test_split_is_not_decoded_until_it_is_asked_for(load, folders, images, labels):
    root = folders("data/train", images, labels).parent
    (root / "test/0").mkdir(parents=True)
    (root / "test/0/broken.png").write_bytes(b"not an image")
    source = load(root)
    assert (source.dataset.train, source.dataset.validation) == (27, 3)
    with pytest.raises(InputError, match=r"broken\.png"):
        source.test()


def test_a_given_test_split_has_no_say_in_the_description(load, npz, images, labels):
    training = {"x_train": images[:24] // 4, "y_train": labels[:24]}
    usual = load(npz(**training, x_test=images[24:] // 4, y_test=labels[24:]))
    odd = load(npz(**training, x_test=images[24:] + 300.5, y_test=labels[24:] + 1))
    assert odd.dataset == usual.dataset
    assert odd.fingerprint() != usual.fingerprint()
    assert sorted(odd.test().targets) == [1, 1, 2, 2]
    assert "leaves out 2 signals" in odd.test_notes()[0]


@pytest.mark.parametrize("other", [0, 0.5])
def test_an_image_in_both_training_and_test_is_reported(load, npz, images, labels, other):
    test = np.stack([images[29] + other, images[7]])
    arrays = {"x_train": images[:20], "y_train": labels[:20], "x_val": images[20:26], "y_val": labels[20:26]}
    (leak,) = load(npz(**arrays, x_test=test, y_test=[2, 1])).leaks()
    assert "1 signal with the training split" in leak
    assert "x_test[1] = " in leak
    assert "x_train[7]" in leak


def test_unlabelled_copies_of_held_out_rows_are_left_out(load, npz, images, labels):
    source = load(npz(x_train=images, y_train=labels, x_unlabeled=images))
    assert source.dataset.unlabelled == source.dataset.train
    assert set(source.splits["unlabelled"].targets) == {-1}
    assert source.leaks() == []


def test_files_are_decoded_once_and_again_when_one_changes(load, folders, images, labels, monkeypatch, tmp_path):
    root = folders("photos", images, labels)
    file = root / "0/0.bmp"
    Image.fromarray(images[0] // 2).save(file)
    before = load(root).fingerprint()
    with monkeypatch.context() as patch:
        patch.setattr(image_files, "decode_all", lambda *_: pytest.fail("Decoded again"))
        cached = load(root)
    assert cached.fingerprint() == before
    assert isinstance(cached.splits["train"].signals.base, np.memmap)

    old = file.stat()
    Image.fromarray(images[0] // 3).save(file)
    os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert file.stat().st_size == old.st_size
    assert load(root).fingerprint() != before
    assert len(list(tmp_path.glob("cache/decoded/*/*"))) == 1


def test_a_damaged_cache_is_made_again(load, npz, images, labels, tmp_path):
    file = npz(x_train=images, y_train=labels)
    expected = load(file).splits["train"].signals.copy()
    (signals,) = tmp_path.glob("cache/decoded/*/*/train.signals.npy")
    signals.write_bytes(signals.read_bytes()[:200])
    np.testing.assert_array_equal(load(file).splits["train"].signals, expected)


def test_a_dry_read_leaves_nothing_on_disk(npz, clean, images, labels, tmp_path):
    source = read(npz(x_train=images, y_train=labels), DatasetSettings(), tmp_path / "dry", store=False)
    assert source.fingerprint() == clean.fingerprint()
    assert not (tmp_path / "dry").exists()


def test_a_path_may_have_a_tilde_spaces_and_accents(load, clean, folders, images, labels, monkeypatch, tmp_path):
    folders("mes données", images, labels)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load("~/mes données").fingerprint() == clean.fingerprint()


def test_names_are_told_from_paths():
    assert all(map(is_named, ["mnist5k", "CIFAR-10", "fashion-mnist", "CelebA-500"]))
    assert not any(map(is_named, ["./mnist", "mnist.npz", "cifar"]))


@pytest.mark.parametrize("data", ["cifar", "", "a\0b", "x" * 5000, "~nobody-here/data"])
def test_a_wrong_name_is_answered_with_the_known_ones(load, data):
    with pytest.raises(InputError, match="mnist5k, digits, mnist, "):
        load(data)


@pytest.mark.parametrize("name", ["a.npz", "a.mat", "a.csv", "a.zip", "train-images-idx3-ubyte"])
@pytest.mark.parametrize("content", [b"", b"\x80\x04 junk \xff" * 40])
def test_a_file_of_junk_is_refused_by_name(load, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load(tmp_path / name)


def test_settings_may_arrive_as_text():
    typed = DatasetSettings(split_seed="3", test="0.2", layout="CHW", size="32 × 24", flips="no", task="Regression")
    assert typed == DatasetSettings(split_seed=3, test=0.2, layout="chw", size=[32, 24], flips=False, task="regression")
    assert DatasetSettings(size=16).height_width == (16, 16)


@pytest.mark.parametrize("setting", [{"test": 15}, {"layout": "hwcc"}, {"size": "0x4"}, {"patch": 4}, {"flips": "x"}])
def test_impossible_settings_are_refused(setting):
    with pytest.raises(ValidationError, match="it should be"):
        DatasetSettings(**setting)
