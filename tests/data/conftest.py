import numpy as np
import pytest
from PIL import Image

from trainables.data.formats import downloads
from trainables.data.read import read
from trainables.data.settings import DatasetSettings


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(downloads, "_fetch", lambda address, *_: pytest.fail(f"Tried to download {address}"))


@pytest.fixture
def load(tmp_path):
    """Read data with the given dataset settings."""
    return lambda data, **settings: read(data, DatasetSettings(**settings), tmp_path / "cache")


@pytest.fixture
def images():
    return np.random.default_rng(0).integers(0, 256, (30, 8, 10, 3), np.uint8)


@pytest.fixture
def labels():
    return np.arange(30) % 3


@pytest.fixture
def npz(tmp_path):
    """Save arrays in a new file."""

    def save(**arrays):
        path = tmp_path / f"arrays{len(list(tmp_path.glob('*.npz')))}.npz"
        np.savez(path, **arrays)
        return path

    return save


@pytest.fixture
def folders(tmp_path):
    """Save images as FOLDER/LABEL/ROW.png."""

    def save(folder, images, labels):
        for row, (image, label) in enumerate(zip(images, labels, strict=True)):
            file = tmp_path / folder / str(label) / f"{row}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(file)
        return tmp_path / folder

    return save


@pytest.fixture
def clean(load, npz, images, labels):
    """What every other way of saving the images should give."""
    return load(npz(x_train=images, y_train=labels))
