import numpy as np
import pytest
from PIL import Image

from trainables.data.sheet import contact_sheet


def test_each_class_has_a_row_of_its_own_images(load, npz, labels, tmp_path):
    colours = (np.eye(3)[labels] * np.arange(226, 256)[:, None]).astype(np.uint8)
    source = load(npz(x_train=np.tile(colours[:, None, None], (1, 8, 8, 1)), y_train=labels))
    contact_sheet(source.dataset, source.splits["train"], tmp_path / "sheet.png")
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert [row[len(row) // 2, 180].argmax() for row in np.array_split(sheet, 3)] == [0, 1, 2]


@pytest.mark.parametrize(("shape", "layout"), [((40, 2), "lc"), ((5, 5, 30), "hwc"), ((5, 6, 7), "dhw")])
def test_other_signals_and_regression_are_drawn_too(load, npz, tmp_path, shape, layout):
    signals = np.random.default_rng(0).normal(size=(30, *shape))
    source = load(npz(x_train=signals, y_train=np.arange(30) / 7), layout=layout)
    contact_sheet(source.dataset, source.splits["train"], tmp_path / "sheet.png")
    assert np.asarray(Image.open(tmp_path / "sheet.png"))[10:60, 155:200].std() > 10
