"""Brings signals to one canonical type, unit, size and number of channels, whatever file they came from."""

import math
from collections.abc import Iterator

import numpy as np

from trainables.data.messages import counted, dimensions, some
from trainables.data.origin import Form
from trainables.errors import InputError

MAX_VALUES = 2**20
"""In one signal."""
MAX_BYTES = 16 * 2**30
"""Of one decoded split."""

_FAR = 20  # Training ranges. Values this far out are in other units, not outliers.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def check_size(rows: int, shape: tuple[int, ...], where: str, itemsize: int = 1) -> None:
    remedy = "Shrink the signals; for images, set dataset.size, such as dataset.size=64x64."
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{where}: a signal of {dimensions(shape)} is over the limit of {MAX_VALUES:,} values. {remedy}"
        )
    if rows * math.prod(shape) * itemsize > MAX_BYTES:
        raise InputError(
            f"{where}: {rows:,} signals of {dimensions(shape)} are over the limit of {MAX_BYTES >> 30} GiB. {remedy}"
        )


def check_numbers(array: np.ndarray, where: str) -> None:
    """Refuse anything but real numbers that are finite in float32."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} holds {array.dtype.name} values. Save it as integers or floats.")
    if array.dtype.kind == "f" and array.size:
        largest, rows = np.finfo(np.float32).max, np.atleast_1d(array)
        axes = tuple(range(1, rows.ndim))
        bad = np.flatnonzero(~((rows.min(axes) >= -largest) & (rows.max(axes) <= largest)))
        if len(bad):
            raise InputError(
                f"{where} has NaN or infinite values in {counted(len(bad), 'row')} (counting from 0: {some(bad)}). "
                "Remove those rows or fill in the values."
            )


def compact(signals: np.ndarray) -> np.ndarray:
    """uint8 wherever that loses nothing, else float32."""
    if signals.dtype == np.uint8 or (
        signals.min() >= 0 and signals.max() <= 255 and all((block % 1 == 0).all() for block in _blocks(signals))
    ):
        return np.ascontiguousarray(signals, np.uint8)
    return np.add(signals, 0, dtype=np.float32, order="C")  # Adding zero turns -0.0, which hashes apart, into 0.0.


def in_units(signals: np.ndarray, form: Form | None) -> np.ndarray:
    """Make an array of pictures in 0–1 and one in 0–255 the same data."""
    if signals.ndim < 4:
        return compact(signals)
    low, high = float(signals.min()), float(signals.max())
    if signals.dtype.kind in "bf" and low >= 0 and high <= 1 and (form is None or _within_bytes(form)):
        tolerance = 0.07 if signals.dtype == np.float16 else 1e-4
        levels = np.multiply(signals, 255, dtype=np.float32)
        # Values that are all nearly zero lie near a level without ever having been bytes.
        if high > 0.5 / 255 and all(np.abs(block - np.rint(block)).max() < tolerance for block in _blocks(levels)):
            return np.rint(levels, out=levels).astype(np.uint8, order="C")
        if form is not None and form.top > 127:
            return compact(levels)
    signals = compact(signals)
    if form is not None and form.low >= 0 and form.top <= 1 < high and signals.dtype == np.uint8:
        return signals / np.float32(255)
    return signals


def other_units(signals: np.ndarray, form: Form, where: str) -> list[str]:
    """A message if the values are far from any that training saw."""
    low, high = float(signals.min()), float(signals.max())
    if max(high - form.low, form.top - low) <= _FAR * (form.top - form.low):
        return []
    return [
        f"{where} has values from {low:g} to {high:g}, but the training signals lie between "
        f"{form.low:g} and {form.top:g}. Convert it to the same units."
    ]


def recolour(signals: np.ndarray, form: Form | None) -> tuple[np.ndarray, list[str]]:
    """Give pictures the channels of the training data, which is grey if no pixel of it has any colour."""
    if signals.ndim != 4:
        return signals, []
    if signals.shape[-1] == 1 and form is not None and form.shape[-1] == 3:
        return signals.repeat(3, -1), []
    if signals.shape[-1] != 3 or (form is not None and form.shape[-1] != 1):
        return signals, []
    if all((block == block[..., :1]).all() for block in _blocks(signals)):
        notes = ["The three channels are equal in every image, so the images are read as grey."]
        return np.ascontiguousarray(signals[..., :1]), notes if form is None else []
    if form is None:
        return signals, []
    grey = (signals @ _LUMA)[..., None]
    notes = ["Colour images were turned grey, as the training images are."]
    return compact(np.rint(grey) if signals.dtype == np.uint8 else grey), notes


def value_range(signals: np.ndarray) -> tuple[float, float]:
    """What is mapped to 0 and to 1: the customary range where the data fills most of one, else its own."""
    low, high = float(signals.min()), float(signals.max())
    for white in (1.0, 255.0):
        if low >= 0 and white / 2 < high <= white and high - low > white / 4:
            return 0.0, white
    return low, high


def _within_bytes(form: Form) -> bool:
    return form.low >= 0 and 1 < form.top <= 255


def _blocks(signals: np.ndarray) -> Iterator[np.ndarray]:
    """Slices of about a million values, so that a test of all values needs little memory and can stop early."""
    step = max(1, 2**20 // math.prod(signals.shape[1:]))
    return (signals[start : start + step] for start in range(0, len(signals), step))
