"""A hyperspectral cube and its label map in MATLAB files, cut into a patch around each labelled pixel."""

import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from trainables.data.files import listing
from trainables.data.formats.arrays import array_rows, label_texts
from trainables.data.messages import dimensions, reading, some
from trainables.data.origin import Form, Origin, Part, Rows
from trainables.data.regions import split_regions
from trainables.data.settings import DatasetSettings
from trainables.data.signals import check_numbers, check_size
from trainables.errors import InputError

_MAP_ENDINGS = ("_gt", "_labels", "_label")


def open_cube(path: Path, settings: DatasetSettings) -> Origin:
    map_files = _map_files(path)
    shares = {"test": settings.test, "validation": settings.validation}

    @cache
    def scene() -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        cube, label_map = _load_scene(path, map_files, settings)
        numbers = {split: Origin.share if share == "auto" else share for split, share in shares.items()}
        masks = split_regions(label_map, settings.patch, numbers, settings.split_seed)
        if not all(mask.any() for mask in masks.values()):
            raise InputError(
                f"{path} is too small for three splits whose {settings.patch}×{settings.patch} patches do not "
                "overlap. Lower dataset.patch, dataset.validation or dataset.test."
            )
        return cube, label_map, masks

    def decode(split: str, form: Form | None) -> Rows:
        cube, label_map, masks = scene()
        side, centres = settings.patch, np.argwhere(masks[split])
        check_size(len(centres), (side, side, cube.shape[-1]), str(path), 4)
        padded = np.pad(cube, [(side // 2,) * 2, (side // 2,) * 2, (0, 0)], mode="reflect")
        patches = np.stack([padded[row : row + side, column : column + side] for row, column in centres])
        labels = label_texts(label_map[masks[split]], str(path), settings)
        rows = array_rows(patches, labels, str(path), settings.model_copy(update={"layout": "hwc"}), form)
        places = np.array([f"{path} pixel ({row}, {column})" for row, column in centres])
        labelled, kept = np.count_nonzero(label_map), sum(mask.sum() for mask in masks.values())
        note = (
            f"Split the scene by region into {side}×{side} patches, leaving out {labelled - kept:,} of "
            f"{labelled:,} labelled pixels, whose patches would overlap another split."
        )
        return replace(rows, places=places, notes=[*rows.notes, note] if form is None else [])

    parts: dict[str, Part] = {split: partial(decode, split) for split in ("train", "validation", "test")}
    files = [str(file) for file in (path, *map_files)]
    return Origin(str(path), parts, files, files)


def load_mat(path: Path) -> dict[str, np.ndarray]:
    """The numeric arrays of a MATLAB file, by name."""
    from scipy.io import loadmat

    with reading(path, "Save it again from MATLAB with save(…, '-v7')."), path.open("rb") as file:
        content = loadmat(file)
    return {name: each for name, each in content.items() if isinstance(each, np.ndarray) and each.dtype.kind in "biuf"}


def _map_files(path: Path) -> list[Path]:
    stem = path.stem.casefold()
    stems = (stem, re.sub(r"_(corrected|data|cube)$", "", stem))
    beside = {Path(file).name.casefold(): Path(file) for file in listing(str(path.parent)).others}
    return [beside[name] for start in stems for end in _MAP_ENDINGS if (name := f"{start}{end}.mat") in beside][:1]


def _load_scene(path: Path, map_files: list[Path], settings: DatasetSettings) -> tuple[np.ndarray, np.ndarray]:
    arrays = load_mat(path)
    cubes = [name for name, array in arrays.items() if array.ndim == 3]
    if len(cubes) != 1:
        held = some([f"{name} ({dimensions(array.shape)})" for name, array in arrays.items()]) or "no numbers"
        raise InputError(f"{path} should hold one height×width×bands cube, but holds {held}. Give the cube's file.")
    cube = arrays[cubes[0]]
    check_numbers(cube, f"{path}: {cubes[0]}")
    if settings.layout != "auto":
        if sorted(settings.layout) != sorted("hwc"):
            raise InputError(f"{path} is a cube, so dataset.layout={settings.layout} cannot apply. Use hwc or chw.")
        cube = cube.transpose([settings.layout.index(axis) for axis in "hwc"])
    home = (map_files or [path])[0]
    maps = [array for array in (load_mat(home) if map_files else arrays).values() if array.shape == cube.shape[:2]]
    if len(maps) != 1:
        raise InputError(
            f"{home} holds {len(maps)} label maps of {dimensions(cube.shape[:2])}, the cube's height×width. Save one "
            f"in the cube's file or beside it as {path.stem}_gt.mat; if the bands come first, set dataset.layout=chw."
        )
    check_numbers(maps[0], f"{home}: the label map")
    if maps[0].min() < 0 or (maps[0] % 1).any() or not 0 < len(np.unique(maps[0][maps[0] > 0])) < 256:
        raise InputError(f"{home}: the label map should hold up to 255 classes as 1, 2, …, with 0 for no label.")
    return cube, maps[0].astype(np.int64)
