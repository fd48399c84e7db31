"""Decides what labels mean, and turns them into targets."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainables.data.messages import some
from trainables.data.origin import Rows
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_FORMATTED_NUMBER = re.compile(r"[-+−(]?[$€£]?\s?\d[\d\s.,'’]*[%$€£)]?")
_NO_VALUE = {"", "nan", "inf", "-inf", "n/a", "#n/a", "null", "<na>"}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Labelling:
    """The classes by label; none for regression."""

    classes: tuple[str, ...]
    outputs: int

    def targets(self, rows: Rows) -> np.ndarray:
        """Labels, with -1 for a class that is not known; or regression targets."""
        columns = 1 if self.classes else self.outputs
        if rows.labels.shape[1] != columns:
            raise InputError(
                f"{rows.places[0]} has {rows.labels.shape[1]} targets, where the training rows have {columns}. "
                "Give every split the same kind of label."
            )
        texts, inverse = np.unique(rows.labels, return_inverse=True)
        if self.classes:
            label_of = {class_identity(name): label for label, name in enumerate(self.classes)}
            return np.array([label_of.get(class_identity(text), -1) for text in texts], np.int64)[inverse.ravel()]
        values = [_number(text) for text in texts]
        if None in values:
            text = texts[values.index(None)]
            raise InputError(
                f"{_place([rows], text)}: the regression target '{text}' is not a finite number. "
                "Correct it, or set dataset.task=classification."
            )
        return np.array(values, np.float32)[inverse].reshape(rows.labels.shape) + np.float32(0)


def labelling(parts: Sequence[Rows], name: str, settings: DatasetSettings) -> Labelling:
    """Find the task and the classes from the training and validation rows."""
    texts = sorted({text for rows in parts for text in np.unique(rows.labels).tolist()})
    for text in texts:
        if text.strip().casefold() in _NO_VALUE:
            raise InputError(
                f"{_place(parts, text)}: the label is '{text}', which stands for no value. Correct it, or mark the "
                "row as unlabelled (an empty cell in a CSV file, x_unlabelled in an .npz file)."
            )
    columns = parts[0].labels.shape[1]
    task = _evident_task(parts, texts, name) if settings.task == "auto" else settings.task
    if task == "regression":
        if len(texts) == 1:
            raise InputError(f"{name}: every target is {texts[0]}, so there is nothing to learn. Check the labels.")
        return Labelling((), columns)
    if columns > 1:
        raise InputError(f"{name} has {columns} labels per row. Give one class per row, or dataset.task=regression.")
    classes = _classes(parts, texts)
    if len(classes) == 1:
        raise InputError(f"{name} has a single class, '{classes[0]}'. Classification needs at least two.")
    return Labelling(classes, len(classes))


def _evident_task(parts: Sequence[Rows], texts: list[str], name: str) -> str:
    numbers = [number for text in texts if (number := _number(text)) is not None]
    fractional = any(number % 1 for number in numbers)
    rows = sum(len(part.labels) for part in parts)
    if len(numbers) < len(texts):
        words = [text for text in texts if _number(text) is None]
        if fractional or len(words) == 1 < len(numbers) or all(map(_FORMATTED_NUMBER.fullmatch, words)):
            raise InputError(
                f"{_place(parts, words[0])}: the label '{words[0]}' is not a plain number, among labels that look "
                "like numbers. Write it as one (1234.5), or set dataset.task=classification if it is a class."
            )
        if len(texts) > max(10, rows / 2):
            raise InputError(
                f"{name} has {len(texts):,} different labels ({some(texts, 3)}) in {rows:,} rows. "
                "Check that these are the labels; if they are, set dataset.task=classification."
            )
        return "classification"
    if parts[0].labels.shape[1] > 1:
        if set(numbers) <= {0, 1}:
            raise InputError(
                f"{name} marks several classes, or none, in some rows. Give one class per row, "
                "or set dataset.task=regression to predict every column."
            )
        return "regression"
    if fractional:
        return "regression"
    if min(numbers) == -1 and set(numbers) != {-1, 1}:
        raise InputError(
            f"{_place(parts, texts[numbers.index(-1)])}: the label -1 may be a class or mean no label. Set "
            "dataset.task if it is a value; otherwise mark such rows as unlabelled (an empty cell in a CSV file, "
            "x_unlabelled in an .npz file)."
        )
    if len(numbers) > max(10, rows / 4):
        raise InputError(
            f"{name} has {len(numbers):,} different whole numbers as labels, with few rows for each. "
            "Set dataset.task=regression if they are quantities, or dataset.task=classification."
        )
    return "classification"


def _classes(parts: Sequence[Rows], texts: list[str]) -> tuple[str, ...]:
    spellings: dict[str, list[str]] = {}
    for text in texts:
        spellings.setdefault(class_identity(text), []).append(text)
    for group in spellings.values():
        if _number(group[0]) is None and len({_tidy(text) for text in group}) > 1:
            places = some([f"'{text}' ({_place(parts, text)})" for text in group])
            raise InputError(f"These labels differ only in letter case: {places}. Spell one class in one way.")
    return tuple(sorted((_tidy(min(group, key=len)) for group in spellings.values()), key=_natural))


def _tidy(text: str) -> str:
    # macOS stores accents in file names as separate characters.
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", unicodedata.normalize("NFC", " ".join(text.split())))


def class_identity(text: str) -> str:
    """Equal for the spellings of one class. Single letters keep their case, which is the class in handwriting."""
    text = _tidy(text)
    if re.fullmatch(r"[-+]?[0-9]{1,100}", text):
        return str(int(text))
    return text.casefold() if len(text) > 1 else text


def _natural(name: str) -> tuple[float, list[str], str]:
    number = _number(name)
    pieces = [piece.zfill(30) if piece.isdigit() else piece for piece in re.split(r"([0-9]+)", name.casefold())]
    return math.inf if number is None else number, pieces, name


def _number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text.strip()) and abs(float(text)) <= _FLOAT32_MAX else None


def _place(parts: Sequence[Rows], text: str) -> str:
    return next(str(place) for rows in parts for place in rows.places[(rows.labels == text).any(axis=1)])
