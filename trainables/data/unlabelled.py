"""Input for a trained model: signals decoded exactly as its training data was, or plain numbers."""

import math
from pathlib import Path

import numpy as np

from trainables.data.dataset import Dataset
from trainables.data.files import existing, walk
from trainables.data.formats.arrays import array_rows
from trainables.data.formats.delimited import DELIMITERS, TABLES, lines, read_text
from trainables.data.formats.npz import array_keys, key_meaning, load_array
from trainables.data.formats.table import read_entries
from trainables.data.images import image_rows
from trainables.data.messages import some
from trainables.data.prepare import form_of
from trainables.data.settings import DatasetSettings
from trainables.data.signals import check_numbers, other_units
from trainables.errors import InputError

_ARRAYS = (".npy", ".npz")


def read_signals(path: str, dataset: Dataset, settings: DatasetSettings) -> tuple[list[str], np.ndarray]:
    """Row names and signals, in input order, from an image, a folder of images, a table of paths or an array.

    A row's name is its path within the folder, its path as the table has it, or its index in the array.
    """
    found = existing(path)
    if found.suffix.casefold() in _ARRAYS and not found.is_dir():
        signals = array_signals(_one_array(found), str(found), dataset, settings)
        return [str(row) for row in range(len(signals))], signals
    names, files, places = _image_files(found)
    rows = image_rows(files, [""] * len(files), places, str(found), settings, form_of(dataset))
    return names, _in_training_units(rows.signals, dataset, str(found))


def array_signals(array: np.ndarray, where: str, dataset: Dataset, settings: DatasetSettings) -> np.ndarray:
    return _in_training_units(array_rows(array, None, where, settings, form_of(dataset)).signals, dataset, where)


def read_array(path: str) -> np.ndarray:
    """The finite numbers in an .npy file, in an .npz file of one array, or in a table (as rows×columns)."""
    found = existing(path)
    if found.suffix.casefold() not in _ARRAYS + TABLES:
        raise InputError(f"{found} is not an array of numbers. Give an .npy, .npz, .csv or .tsv file.")
    array = _one_array(found) if found.suffix.casefold() in _ARRAYS else _numbers(found)
    check_numbers(array, str(found))
    if not array.size:
        raise InputError(f"{found} holds no numbers. Save one row for each signal.")
    return array


def _in_training_units(signals: np.ndarray, dataset: Dataset, where: str) -> np.ndarray:
    if problems := other_units(signals, form_of(dataset), where):
        raise InputError(problems[0])
    return signals


def _image_files(path: Path) -> tuple[list[str], list[str], list[str]]:
    """Names, files, and places for messages."""
    if path.is_dir():
        files = sorted(walk(str(path)).images)
        if not files:
            raise InputError(f"{path} holds no image files. Give a folder that does, or an .npy or .npz file itself.")
        return [Path(file).relative_to(path).as_posix() for file in files], files, files
    if path.suffix.casefold() in TABLES:
        rows, _ = read_entries(path, labelled=False)
        return [row.written for row in rows], [row.file for row in rows], [row.place(path) for row in rows]
    return [path.name], [str(path)], [str(path)]


def _one_array(path: Path) -> np.ndarray:
    if path.suffix.casefold() == ".npy":
        return load_array(path)
    keys = array_keys(path)
    signals = [key for key in keys if (meaning := key_meaning(key)) and meaning[1] == "signals"]
    candidates = keys if len(keys) == 1 else signals
    if len(candidates) != 1:
        raise InputError(
            f"{path} holds {some(keys, 10) or 'no arrays'}, and does not say which to use. "
            "Save that one alone, or as the only signals, under the name x."
        )
    return load_array(path, candidates[0])


def _numbers(path: Path) -> np.ndarray:
    """A table of numbers, below a header if it has one."""
    text = read_text(path)
    last = text.rstrip().rpartition("\n")[2]
    # Where a semicolon or a tab separates cells, a comma is a decimal mark.
    delimiter = next((mark for mark in reversed(DELIMITERS) if mark in last), " " if " " in last.strip() else ",")
    rows: list[list[float]] = []
    for number, cells in lines(text, delimiter, path):
        values = [_value(cell) for cell in cells]
        if not rows and all(value is None for value in values):
            if not cells[0]:
                raise InputError(f"{path} line {number}: the first column has no name, like an index. Remove it.")
            continue
        finite = [value for value in values if value is not None and math.isfinite(value)]
        if len(finite) < len(cells):
            cell = next(cell for cell, value in zip(cells, values, strict=True) if value not in finite)
            raise InputError(f"{path} line {number}: '{cell}' is not a finite number. Correct it or remove the row.")
        if rows and len(finite) != len(rows[0]):
            raise InputError(
                f"{path} line {number} has {len(finite)} numbers, where earlier rows have {len(rows[0])}. "
                "Give every row the same length."
            )
        rows.append(finite)
    if len(rows) > 1 and len(rows[0]) > 2 and rows[0] == list(range(len(rows[0]))):
        raise InputError(f"{path} begins with 0, 1, 2, …, which may be a header. Remove it, or save an .npy file.")
    return np.array(rows)


def _value(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None
