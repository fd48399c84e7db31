from itertools import combinations

import numpy as np
import pytest
from scipy.io import savemat

from trainables.errors import InputError


@pytest.fixture
def scene():
    """Three fields in a cube whose first two bands number its pixels and give their labels."""
    label_map = np.repeat([[1, 0, 4, 7]], 36, axis=0).repeat([12, 2, 12, 12], axis=1)
    cube = np.random.default_rng(0).integers(0, 5000, (36, 38, 6), np.int16)
    cube[..., 0], cube[..., 1] = np.arange(36 * 38).reshape(36, 38), label_map
    return cube, label_map


def test_patches_of_different_splits_share_no_pixel(load, scene, tmp_path):
    savemat(tmp_path / "Field_corrected.mat", {"field": scene[0]})
    savemat(tmp_path / "Field_gt.mat", {"field_gt": scene[1]})
    source = load(tmp_path / "Field_corrected.mat", patch=5)
    assert (source.dataset.shape, source.dataset.classes) == ((5, 5, 6), ("1", "4", "7"))
    splits = source.splits["train"], source.splits["validation"], source.test()
    for split in splits:
        assert set(split.targets) == {0, 1, 2}
        np.testing.assert_array_equal(np.array([1, 4, 7])[split.targets], split.signals[:, 2, 2, 1])
    for first, second in combinations(splits, 2):
        assert not np.intersect1d(first.signals[..., 0], second.signals[..., 0]).size


def test_the_map_may_be_in_the_same_file_and_the_bands_first(load, scene, tmp_path):
    savemat(tmp_path / "last.mat", {"cube": scene[0], "map": scene[1]})
    savemat(tmp_path / "first.mat", {"cube": scene[0].transpose(2, 0, 1), "map": scene[1]})
    assert load(tmp_path / "first.mat", layout="chw").fingerprint() == load(tmp_path / "last.mat").fingerprint()


def test_a_cube_without_a_map_or_without_room_is_refused(load, scene, tmp_path):
    savemat(tmp_path / "field.mat", {"cube": scene[0]})
    with pytest.raises(InputError, match=r"field_gt\.mat"):
        load(tmp_path / "field.mat")
    savemat(tmp_path / "field_gt.mat", {"map": scene[1]})
    with pytest.raises(InputError, match=r"Lower dataset\.patch"):
        load(tmp_path / "field.mat", patch=41)
