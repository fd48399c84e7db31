"""A few validation signals beside what each part of the winning pair makes of them."""

import base64
import io
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from PIL import Image

from mclsearch.search.record import Record

_LARGEST = 192
"""Pixels on a side."""


@dataclass(frozen=True)
class Row:
    title: str
    note: str = ""
    pictures: tuple[str, ...] = ()
    """Data URIs."""
    texts: tuple[str, ...] = ()


def example_rows(record: Record) -> list[Row]:
    try:
        arrays = safetensors.numpy.load((record.folder / "pair" / "examples.safetensors").read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError):
        return []
    if len(arrays) == 2:  # The networks have no named parts.
        return []
    classes, targets = record.header.definition.data.classes, arrays.pop("targets")
    rows = [
        _pictures("signal", arrays.pop("signals")),
        Row("label" if classes else "target", texts=_named(targets, classes)),
    ]
    # The file keeps no order. In a network, signals grow from the measurements on, and the prediction comes last.
    for name in sorted(arrays, key=lambda name: (name.partition(".")[0], arrays[name].ndim < 3, arrays[name].size)):
        values = arrays[name]
        if values.ndim > 2 or values.shape[1:] != (record.header.definition.data.outputs,):
            rows.append(_pictures(name.replace(".", " "), values))
        else:
            predictions = values.argmax(1) if classes else values
            rows.append(Row(f"{name.partition('.')[0]} predicts", texts=_named(predictions, classes)))
    return rows


def _named(targets: np.ndarray, classes: tuple[str, ...]) -> tuple[str, ...]:
    if classes:
        return tuple(classes[label] for label in targets)
    rows = targets.reshape(len(targets), -1)
    return tuple(", ".join(f"{value:.3g}" for value in row[:4]) + ", …" * (len(row) > 4) for row in rows)


def _pictures(title: str, batch: np.ndarray) -> Row:
    notes = ["×".join(map(str, batch.shape[1:]))]
    # One scale for the row, so that its pictures can be compared.
    batch = np.nan_to_num(batch.astype(np.float64), posinf=0, neginf=0)
    batch = (batch - batch.min()) / (np.ptp(batch) or 1)
    if batch.ndim > 4:
        notes.append("middle slice")
    while batch.ndim > 4:
        batch = batch[:, batch.shape[1] // 2]
    if batch.ndim < 4 or batch.shape[1:3] == (1, 1):
        series = batch if batch.ndim == 3 and batch.shape[1] > 1 else batch.reshape(len(batch), -1, 1)
        notes += ["first 8 channels"] * (series.shape[2] > 8)
        return Row(title, ", ".join(notes), tuple(_lines(each[:, :8]) for each in series))
    bands = batch.shape[3]
    if bands not in (1, 3):
        notes.append(f"bands {bands}, {bands // 2 + 1}, 1 as colours")
    return Row(title, ", ".join(notes), tuple(map(image_uri, batch)))


def image_uri(values: np.ndarray) -> str:
    """A picture in [0, 1], with its last, middle and first band as colours unless it has three."""
    pixels, bands = np.round(255 * values).astype(np.uint8), values.shape[2]
    image, content = Image.fromarray(pixels if bands == 3 else pixels[..., [-1, bands // 2, 0]]), io.BytesIO()
    image.thumbnail((_LARGEST, _LARGEST))
    image.save(content, "png")
    return data_uri("image/png", content.getvalue())


def _lines(series: np.ndarray) -> str:
    """``series`` is length×channels, within [0, 1]."""
    series = np.repeat(series, 2, axis=0) if len(series) == 1 else series[:: max(1, len(series) // 400)]
    xs = np.linspace(2, 98, len(series))
    lines = (
        f'<polyline fill="none" stroke="hsl({211 + 47 * index},60%,43%)" points="'
        + " ".join(f"{x:.1f},{96 - 92 * y:.1f}" for x, y in zip(xs, channel, strict=True))
        + '"/>'
        for index, channel in enumerate(series.T)
    )
    drawing = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100">{"".join(lines)}</svg>'
    return data_uri("image/svg+xml", drawing.encode())


def data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
