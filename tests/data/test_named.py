import gzip
import io
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from trainables.data.formats import downloads, named
from trainables.data.read import read
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError


@pytest.fixture(autouse=True)
def no_system_copy(monkeypatch, tmp_path):
    monkeypatch.setattr(named, "SYSTEM_FASHION", tmp_path / "absent")


@pytest.fixture
def photos():
    return np.random.default_rng(0).integers(0, 256, (36, 32, 32, 3), np.uint8)


@pytest.fixture
def serve(monkeypatch):
    """Stand in for the network with files by name, and return the addresses that get asked for."""

    def start(files):
        asked = []

        def fetch(address, folder, file, md5):
            asked.append(address)
            folder.mkdir(parents=True)
            (folder / file).write_bytes(files[file])

        monkeypatch.setattr(downloads, "_fetch", fetch)
        return asked

    return start


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return gzip.compress(header + array.astype(np.uint8).tobytes())


def assert_test_split(source, signals, names):
    test = source.test()
    found = {
        row.tobytes(): source.dataset.classes[label] for row, label in zip(test.signals, test.targets, strict=True)
    }
    assert found == {row.tobytes(): name for row, name in zip(signals, names, strict=True)}


@pytest.mark.parametrize(
    ("name", "classes", "flips"),
    [("MNIST", "012", False), ("fashion-mnist", ["T-shirt/top", "Trouser", "Pullover"], True)],
)
def test_idx_data_sets_are_downloaded_once(load, serve, photos, name, classes, flips):
    grey, labels, files = photos[..., 0], np.arange(36) % 3, {}
    for split, rows in (("train", slice(33)), ("t10k", slice(33, None))):
        files[f"{split}-images-idx3-ubyte.gz"] = idx(grey[rows])
        files[f"{split}-labels-idx1-ubyte.gz"] = idx(labels[rows])
    asked = serve(files)
    assert load(name).dataset.flips is flips
    assert_test_split(load(name), grey[33:], classes)
    assert sorted(address.rpartition("/")[2] for address in asked) == sorted(files)


@pytest.mark.parametrize(
    ("count", "train", "test", "names", "coarse"),
    [
        (10, "data_batch_1.bin", "test_batch.bin", "batches.meta.txt", b""),
        (100, "train.bin", "test.bin", "fine_label_names.txt", b"\x07"),
    ],
)
def test_cifar_is_read_from_its_binary_edition(load, serve, photos, count, train, test, names, coarse):
    records = [coarse + bytes([row % 3]) + photo.transpose(2, 0, 1).tobytes() for row, photo in enumerate(photos)]
    members = {train: b"".join(records[:33]), test: b"".join(records[33:]), names: b"plane\ncar\nbird\n\n"}

    def pack(buffer):
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(f"cifar/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

    serve({f"cifar-{count}-binary.tar.gz": written(pack)})
    source = load(f"cifar{count}")
    assert (source.dataset.train, source.dataset.validation, source.dataset.flips) == (30, 3, True)
    assert_test_split(source, photos[33:], ["plane", "car", "bird"])


def test_svhn_calls_its_tenth_class_zero(load, serve, photos):
    def mat(rows):
        arrays = {"X": photos[rows].transpose(1, 2, 3, 0), "y": np.array([[10], [1], [2]] * 12, np.uint8)[rows]}
        return written(lambda buffer: savemat(buffer, arrays))

    serve({"train_32x32.mat": mat(slice(33)), "test_32x32.mat": mat(slice(33, None))})
    assert_test_split(load("svhn"), photos[33:], "012")
    assert not load("svhn").dataset.flips


def test_celeba_keeps_the_most_photographed_identities(load, serve):
    identities = [*range(1, 21), *list(range(21, 121)) * 5]
    faces = np.random.default_rng(0).integers(0, 256, (len(identities), 11, 9, 3), np.uint8)

    def pack(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            for row, face in enumerate(faces):
                with archive.open(f"img_align_celeba/{row:06}.jpg", "w") as file:
                    Image.fromarray(face).save(file, "JPEG")

    index = "".join(f"{row:06}.jpg {identity}\n" for row, identity in enumerate(identities))
    serve({"identity_CelebA.txt": index.encode(), "img_align_celeba.zip": written(pack)})
    dataset = load("CelebA-100").dataset
    assert dataset.classes == tuple(map(str, range(21, 121)))
    assert (dataset.shape, dataset.train, dataset.validation) == ((32, 32, 3), 300, 100)


def test_a_failed_download_says_where_to_put_the_files_and_leaves_none(load, monkeypatch, tmp_path):
    def fetch(address, folder, file, md5):
        folder.mkdir(parents=True)
        (folder / file).write_bytes(b"half")
        raise OSError("Network is unreachable")

    monkeypatch.setattr(downloads, "_fetch", fetch)
    with pytest.raises(InputError, match=f"unreachable.*put cifar-10-binary.tar.gz in {tmp_path}/cache/downloads/"):
        load("cifar10")
    assert not list(tmp_path.rglob("*.gz"))


def test_a_dry_read_downloads_nothing(tmp_path):
    with pytest.raises(InputError, match="not downloaded yet"):
        read("svhn", DatasetSettings(), tmp_path, store=False)
    assert not list(tmp_path.iterdir())
