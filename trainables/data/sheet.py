"""A contact sheet: training signals as networks will see them, a row for each class."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from trainables.data.dataset import Dataset, Split

_TILE, _GAP, _CAPTION, _COLUMNS, _ROWS = 64, 4, 150, 12, 40


def contact_sheet(dataset: Dataset, train: Split, file: Path) -> None:
    """Write a PNG of the first classes; for regression, of bands of the first target."""
    groups = _groups(dataset, train.targets)
    pitch = _TILE + _GAP
    sheet = Image.new("RGB", (_CAPTION + _COLUMNS * pitch, _GAP + len(groups) * pitch), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for line, (caption, rows) in enumerate(groups):
        top = _GAP + line * pitch
        draw.text((_GAP, top + _TILE // 2), caption[:20], fill="black", font=font, anchor="lm")
        for column, row in enumerate(rows[:_COLUMNS]):
            signal = np.clip((train.signals[row].astype(np.float32) - dataset.offset) * dataset.scale, 0, 1)
            sheet.paste(_tile(signal), (_CAPTION + column * pitch, top))
    file.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(file)


def _groups(dataset: Dataset, targets: np.ndarray) -> list[tuple[str, np.ndarray]]:
    if dataset.classes:
        return [(name, np.flatnonzero(targets == label)) for label, name in enumerate(dataset.classes[:_ROWS])]
    if not dataset.outputs:
        return [("no labels", np.arange(len(targets)))]
    first = targets[:, 0]
    bands = np.array_split(np.argsort(first, kind="stable"), min(8, len(first)))
    return [(f"{first[rows[0]]:.4g} to {first[rows[-1]]:.4g}", np.sort(rows)) for rows in bands]


def _tile(signal: np.ndarray) -> Image.Image:
    """A trace of a 1-D signal, the middle slice of a volume, or three bands of an image that has more."""
    if signal.ndim == 2:
        tile = Image.new("RGB", (_TILE, _TILE), "whitesmoke")
        across = np.linspace(0, _TILE - 1, len(signal))
        for channel, colour in zip(signal.T, ("black", "firebrick", "royalblue"), strict=False):
            points = np.column_stack([across, (1 - channel) * (_TILE - 1)])
            ImageDraw.Draw(tile).line(points.ravel().tolist(), fill=colour)
        return tile
    if signal.ndim == 4:
        signal = signal[len(signal) // 2]
    bands = (np.array([1, 3, 5]) * signal.shape[-1]) // 6
    height, width = (max(1, side * _TILE // max(signal.shape[:2])) for side in signal.shape[:2])
    picture = Image.fromarray(np.rint(signal[..., bands] * 255).astype(np.uint8))
    return picture.resize((width, height), Image.Resampling.NEAREST if height >= len(signal) else None)
