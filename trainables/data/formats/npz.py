"""NumPy files, with the key names of Keras (``x_train``) or of MedMNIST (``train_images``)."""

import re
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

from trainables.data.formats.arrays import array_rows, label_texts
from trainables.data.messages import reading, some
from trainables.data.origin import Form, Origin, Part, Rows, split_named
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError

_ROLES = dict.fromkeys(("x", "images", "image", "data", "signals"), "signals") | dict.fromkeys(
    ("y", "labels", "label", "targets", "target"), "labels"
)
_CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")
_REMEDY = "Save plain arrays of numbers or text with numpy.save or numpy.savez; Python objects are never loaded."


def open_npz(path: Path, settings: DatasetSettings) -> Origin:
    keys = array_keys(path)
    names_key = next((key for key in keys if key.casefold() in _CLASS_NAMES), None)
    found: dict[tuple[str, str], str] = {}
    for key in keys:
        if (meaning := key_meaning(key)) and found.setdefault(meaning, key) != key:
            raise InputError(f"{path}: {found[meaning]} and {key} both hold the {' '.join(meaning)}. Keep one.")
    if ("train", "signals") not in found or ("train", "labels") not in found:
        raise InputError(
            f"{path} needs the arrays x_train and y_train (or train_images and train_labels), "
            f"but has {some(keys, 10) or 'none'}. Save it with numpy.savez(file, x_train=…, y_train=…)."
        )

    def decode(signals_key: str, labels_key: str | None, form: Form | None) -> Rows:
        labels = None
        if labels_key:
            names = load_array(path, names_key) if names_key else None
            labels = label_texts(load_array(path, labels_key), f"{path}: {labels_key}", settings, names)
        return array_rows(load_array(path, signals_key), labels, f"{path}: {signals_key}", settings, form)

    parts: dict[str, Part] = {}
    used = {names_key}
    for (split, role), key in found.items():
        if role == "labels":
            if (split, "signals") not in found:
                raise InputError(f"{path} has {key} but no signals for it. Add them, as x_{split}.")
        elif split == "unlabelled" or (split, "labels") in found:
            labels_key = None if split == "unlabelled" else found[split, "labels"]
            parts[split] = partial(decode, key, labels_key)
            used |= {key, labels_key}
        else:
            raise InputError(f"{path} has {key} but no labels for it. Add y_{split}, or name it x_unlabelled.")
    unused = [key for key in keys if key not in used]
    notes = [f"Skipped arrays of {path}: {some(unused)}."] if unused else []
    return Origin(str(path), parts, [str(path)], [str(path)], notes)


def key_meaning(key: str) -> tuple[str, str] | None:
    """The split and the role ("signals" or "labels") that a key names. A bare ``x`` is training data."""
    words = re.split(r"[-_ ]", key.casefold())
    if len(words) == 1:
        words.append("train")
    for role, name in (words, words[::-1]) if len(words) == 2 else ():
        if role in _ROLES and (split := split_named(name)):
            return split, _ROLES[role]
    return None


def array_keys(path: Path) -> list[str]:
    with reading(path, _REMEDY), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def load_array(path: Path, key: str | None = None) -> np.ndarray:
    """An .npy file, or one array of an .npz file."""
    if key is None:
        with reading(path, _REMEDY), path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    with reading(f"{path}: {key}", _REMEDY), np.load(path, allow_pickle=False) as archive:
        return archive[key]
