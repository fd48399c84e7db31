"""Rows from arrays of signals and labels, for every format that holds arrays."""

import numpy as np

from trainables.data.layout import arrange, arrange_like
from trainables.data.messages import dimensions
from trainables.data.origin import Form, Rows
from trainables.data.picture import resize
from trainables.data.settings import DatasetSettings
from trainables.data.signals import check_numbers, check_size, compact, in_units, recolour
from trainables.errors import InputError


def array_rows(
    array: np.ndarray, labels: np.ndarray | None, where: str, settings: DatasetSettings, form: Form | None
) -> Rows:
    """Decode (rows, …) signals. ``labels`` is what ``label_texts`` returns, or None for unlabelled rows."""
    if array.ndim and not len(array):
        raise InputError(f"{where} has no rows. Fill it, or leave it out.")
    if labels is not None and array.shape[:1] != labels.shape[:1]:
        raise InputError(
            f"{where} has {len(np.atleast_1d(array)):,} signals but {len(labels):,} labels. "
            "Save one label for each signal, with the rows on the first axis."
        )
    check_numbers(array, where)
    signals = arrange(array, where, settings) if form is None else arrange_like(array, where, settings, form.shape)
    if labels is not None and len(signals) != len(labels):
        raise InputError(f"{where} has shape {dimensions(array.shape)}, unlike the training signals. Save both alike.")
    size = settings.height_width
    if size and signals.ndim != 4:
        raise InputError(f"{where} holds signals of {dimensions(signals.shape[1:])}, not images. Remove dataset.size.")
    shape = (*size, signals.shape[-1]) if size else signals.shape[1:]
    check_size(len(signals), shape, where, min(signals.itemsize, 4))
    signals = in_units(signals, form)
    notes = []
    if size and shape != signals.shape[1:]:
        notes.append(f"Resized images from {dimensions(signals.shape[1:3])} to {dimensions(size)}.")
        signals = compact(np.stack([resize(picture, size) for picture in signals]))
    if form is None and array.ndim == 2 and settings.layout == "auto":
        notes.append(f"Each row is read as a 1-D signal of length {shape[0]}. If rows are flat images, reshape them.")
    signals, recoloured = recolour(signals, form)
    places = np.array([f"{where}[{row}]" for row in range(len(signals))])
    return Rows(signals, np.full((len(signals), 1), "") if labels is None else labels, places, notes + recoloured)


def label_texts(
    labels: np.ndarray, where: str, settings: DatasetSettings, names: np.ndarray | None = None
) -> np.ndarray:
    """(rows, columns) text from labels, one-hot rows or regression targets. ``names`` names labels 0, 1, …"""
    if labels.ndim not in (1, 2) or labels.dtype.kind not in "biufUS" or not labels.size:
        raise InputError(
            f"{where} is a {labels.dtype.name} array of shape {labels.shape}. "
            "Save one label, or one row of targets, for each signal."
        )
    labels = labels.reshape(len(labels), -1)
    if labels.dtype.kind in "US":
        return _text(labels)
    check_numbers(labels, where)
    if labels.dtype.kind == "b":
        labels = labels.astype(np.uint8)
    one_hot = labels.shape[1] > 1 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
    if one_hot and settings.task != "regression":
        labels = labels.argmax(axis=1)[:, None]
    if names is None or settings.task == "regression":
        return labels.astype(str)
    unnamed = np.flatnonzero(~np.isin(labels, np.arange(names.size)).all(axis=1))
    if len(unnamed):
        raise InputError(
            f"{where}[{unnamed[0]}] is {labels[unnamed[0], 0]}, but the class names cover labels 0 to "
            f"{names.size - 1}. Count labels from 0, or leave the names out."
        )
    return _text(names.ravel())[labels.astype(np.int64)]


def _text(array: np.ndarray) -> np.ndarray:
    return np.char.decode(array, "utf-8", "backslashreplace") if array.dtype.kind == "S" else array.astype(str)
