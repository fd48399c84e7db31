import shutil

import numpy as np
import pytest
from PIL import Image

from trainables.data import images as image_files
from trainables.data import picture
from trainables.errors import InputError


def turned(pixels, file):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(file, exif=exif)


def test_what_systems_leave_behind_is_ignored(load, clean, folders, images, labels, tmp_path):
    root = folders("unpacked/photos", images, labels)
    folders("unpacked/__MACOSX", images[:1], ["photos"])
    folders("unpacked/photos", images[:1], [".ipynb_checkpoints"])
    for name in (".DS_Store", "0/._0.png", "1/Thumbs.db", "2/notes.txt"):
        (root / name).write_text("litter")
    (root / "0/0.png").rename(root / "0/0.PNG")
    (root / "1/more").mkdir()
    (root / "1/1.png").rename(root / "1/more/1.png")
    source = load(tmp_path / "unpacked")
    assert source.fingerprint() == clean.fingerprint()
    assert f"Skipped 1 path (no image in a class folder): {root}/2/notes.txt." in source.notes


def test_split_folders_may_be_spelled_freely_and_lack_classes(load, folders, images):
    root = folders("data/Train", images[:18], ["ant", "bee", "cat"] * 6).parent
    folders("data/Valid", images[18:22], ["bee", "cat"] * 2)
    folders("data/TEST", images[22:24], ["cat"] * 2)
    folders("data/unlabeled", images[24:], ["anywhere"] * 6)
    source = load(root)
    assert source.dataset.classes == ("ant", "bee", "cat")
    assert (source.dataset.train, source.dataset.unlabelled) == (18, 6)
    assert sorted(source.splits["validation"].targets) == [1, 1, 2, 2]
    assert source.test().targets.tolist() == [2, 2]


def test_a_test_folder_without_classes_is_replaced_by_a_carved_split(load, clean, folders, images, labels):
    root = folders("data/train", images, labels).parent
    folders("data", images[:2], ["test"] * 2)
    source = load(root)
    assert source.fingerprint() == clean.fingerprint()
    assert "a test split is set aside" in source.notes[0]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/train", "a/test", "b/train"], "Put the splits outermost"),
        (["a", "b", "test/a"], "no train folder"),
        (["train/a", "val/a", "valid/a"], "both the validation split"),
        (["train/cat", "train/dog", "val/Cat"], "differ only in letter case"),
        (["only"] * 3, "single class"),
        (["."] * 3, "no class folders"),
    ],
)
def test_folders_that_could_be_misread_are_refused(load, folders, images, names, message):
    with pytest.raises(InputError, match=message):
        load(folders("data", images, names * 10))


def test_every_colour_mode_and_rotation_gives_the_same_pixels(load, npz, folders, images, labels):
    grey = images[..., 0]
    root = folders("data", grey, labels)
    saves = [
        ("png", lambda pixels, file: Image.fromarray(pixels).convert("RGB").save(file)),
        ("png", lambda pixels, file: Image.fromarray(pixels).convert("RGBA").save(file)),
        ("png", lambda pixels, file: Image.fromarray(pixels).convert("LA").save(file)),
        ("gif", lambda pixels, file: Image.fromarray(pixels).convert("P").save(file)),
        ("tif", lambda pixels, file: Image.fromarray(pixels).convert("CMYK").save(file)),
        ("png", lambda pixels, file: Image.fromarray(pixels.astype(np.uint16) * 257).save(file)),
        ("tif", lambda pixels, file: Image.fromarray(pixels.astype(np.uint16) << 8).save(file)),
        ("png", turned),
        ("tif", turned),
    ]
    for row, (extension, save) in enumerate(saves):
        (root / f"{row % 3}/{row}.png").unlink()
        save(grey[row], root / f"{row % 3}/{row}.{extension}")
    assert load(root).dataset == load(npz(x_train=grey, y_train=labels)).dataset


def test_sixteen_bits_are_kept_where_all_images_have_them(load, npz, folders, images, labels):
    deep = images[..., 0].astype(np.uint16) * 16 + images[..., 1] % 16
    assert load(folders("data", deep, labels)).dataset == load(npz(x_train=deep, y_train=labels)).dataset


def test_transparent_pixels_are_white(tmp_path):
    Image.fromarray(np.array([[[9, 9, 9, 0], [9, 9, 9, 255]]], np.uint8)).save(tmp_path / "a.png")
    (decoded,) = picture.decode_all([str(tmp_path / "a.png")], None, 100)
    assert decoded.transparent
    assert decoded.pixels.tolist() == [[[255] * 3, [9] * 3]]


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"progressive": True}])
def test_small_jpegs_decode_exactly_as_in_pillow(tmp_path, images, mode, options):
    Image.fromarray(images.reshape(60, 40, 3)[:37, :29]).convert(mode).save(tmp_path / "a.jpg", **options)
    (decoded,) = picture.decode_all([str(tmp_path / "a.jpg")], None, 10_000)
    with Image.open(tmp_path / "a.jpg") as image:
        np.testing.assert_array_equal(decoded.pixels, np.atleast_3d(image.convert("L" if mode == "L" else "RGB")))


@pytest.mark.parametrize("extension", ["jpg", "png", "tif"])
@pytest.mark.parametrize("largest", [0, 1000])
def test_a_turned_image_is_upright_whether_decoded_or_only_measured(tmp_path, images, extension, largest):
    turned(images[0], tmp_path / f"a.{extension}")
    assert picture.decode_all([str(tmp_path / f"a.{extension}")], None, largest)[0].shape == (8, 10, 3)


def test_mixed_sizes_become_the_most_common_one(load, folders, images, labels):
    root = folders("data", images, labels)
    Image.new("RGB", (300, 200), (10, 20, 30)).save(root / "0/0.png")
    Image.new("L", (5, 5), 40).save(root / "1/1.png")
    source = load(root)
    signals = np.concatenate([split.signals for split in (*source.splits.values(), source.test())])
    assert signals.shape == (30, 8, 10, 3)
    assert (signals == (10, 20, 30)).all(axis=(1, 2, 3)).sum() == (signals == 40).all(axis=(1, 2, 3)).sum() == 1
    assert "Resized 2 images" in source.notes[0]


def test_files_and_arrays_are_resized_alike(load, npz, folders, images, labels):
    dataset = load(folders("data", images, labels), size="4x6").dataset
    assert dataset.shape == (4, 6, 3)
    assert dataset == load(npz(x_train=images / 255, y_train=labels), size="4x6").dataset


def test_worker_processes_decode_the_same(load, clean, folders, images, labels, monkeypatch):
    monkeypatch.setattr(image_files, "_WORTH_WORKERS", 0)
    assert load(folders("data", images, labels)).fingerprint() == clean.fingerprint()


def test_all_broken_images_are_listed_at_once(load, folders, images, labels):
    root = folders("data", images, labels)
    Image.fromarray(images.reshape(60, 40, 3)).save(root / "0/cut.jpg")
    for file in (root / "0/cut.jpg", root / "1/1.png"):
        file.write_bytes(file.read_bytes()[:-100])
    (root / "2/empty.png").touch()
    Image.fromarray(images[0]).save(root / "2/stack.tif", save_all=True, append_images=[Image.fromarray(images[1])])
    with pytest.raises(InputError, match=r"(?s)4 images.*cut\.jpg.*1\.png.*empty\.png.*stack\.tif: it has several"):
        load(root)


def test_large_images_are_refused_unless_a_size_is_given(load, folders, images):
    root = folders("data", [np.resize(image, (600, 600, 3)) for image in images[:6]], [0, 1] * 3)
    with pytest.raises(InputError, match=r"600×600×3 is over the limit.*dataset\.size"):
        load(root)
    assert load(root, size=16).dataset.shape == (16, 16, 3)


def test_linked_folders_are_followed_but_not_in_circles(load, clean, folders, images, labels, tmp_path):
    root = folders("data", images, labels)
    (root / "2").symlink_to(shutil.move(root / "2", tmp_path / "elsewhere"))
    assert load(root).fingerprint() == clean.fingerprint()
    (root / "0/again").symlink_to(root / "0")
    with pytest.raises(InputError, match="links back"):
        load(root)
