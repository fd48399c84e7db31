"""IDX files, as MNIST and Fashion-MNIST are published: a pair of images and labels for each split."""

import gzip
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from trainables.data.formats.arrays import array_rows, label_texts
from trainables.data.messages import reading
from trainables.data.origin import Form, Origin, Part, Rows, split_named
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError

_NAME = re.compile(r"(?:(.*)[-_.])??([a-z0-9]+)[-_.](images|labels)[-_.]idx[0-9](?:[-_.][a-z]+)??(?:\.gz)?")
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(path: Path) -> bool:
    return not path.name.startswith(".") and _NAME.fullmatch(path.name.casefold()) is not None


def open_idx(path: Path, settings: DatasetSettings, classes: np.ndarray | None = None) -> Origin:
    """Open the files in a folder; or one file, with those beside it that have the same prefix."""
    folder = path if path.is_dir() else path.parent
    with reading(folder, "Check its permissions."):
        files = sorted(file for file in folder.iterdir() if is_idx(file) and file.is_file())
    if path != folder:
        files = [file for file in files if _pieces(file)[0] == _pieces(path)[0]]
    if len({_pieces(file)[0] for file in files}) > 1:
        raise InputError(f"{folder} holds the IDX files of several data sets. Give one of the files as data.")
    pairs = _pairs(files)
    if "train" not in pairs:
        raise InputError(f"{folder} has no training files. Add train-images-idx3-ubyte and train-labels-idx1-ubyte.")

    def decode(pair: dict[str, Path], form: Form | None) -> Rows:
        labels = label_texts(_load(pair["labels"]), str(pair["labels"]), settings, classes) if len(pair) > 1 else None
        return array_rows(_load(pair["images"]), labels, str(pair["images"]), settings, form)

    parts: dict[str, Part] = {split: partial(decode, pair) for split, pair in pairs.items()}
    test_files = [str(file) for file in pairs.pop("test", {}).values()]
    return Origin(str(path), parts, [str(file) for pair in pairs.values() for file in pair.values()], test_files)


def _pieces(file: Path) -> tuple[str, ...]:
    """Prefix, split and role."""
    match = _NAME.fullmatch(file.name.casefold())
    assert match is not None
    return match.groups("")


def _pairs(files: Iterable[Path]) -> dict[str, dict[str, Path]]:
    pairs: dict[str, dict[str, Path]] = {}
    for file in files:
        _, name, role = _pieces(file)
        if not (split := split_named(name)):
            raise InputError(f"{file}: '{name}' is not a split. Name the file train-…, val-…, test-… or t10k-….")
        pairs.setdefault(split, {}).setdefault(role, file)  # A file sorts before the archive that it came from.
    for split, pair in pairs.items():
        for role in ("images",) if split == "unlabelled" else ("images", "labels"):
            if role not in pair:
                raise InputError(f"{next(iter(pair.values()))} has no {role} file beside it. Add that file.")
    return pairs


def _load(path: Path) -> np.ndarray:
    with reading(path, "The file is damaged or cut short: copy it again."):
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):  # Browsers unpack downloads without renaming them.
            content = gzip.decompress(content)
        if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _TYPES:
            raise ValueError("it has no IDX header")
        shape = np.frombuffer(content, ">u4", content[3], offset=4)
        return np.frombuffer(content, _TYPES[content[2]], offset=4 + shape.nbytes).reshape(shape.tolist())
