"""A torch ``Dataset`` of (signal, label) pairs, or one for each split."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from trainables.data.formats.arrays import array_rows, label_texts
from trainables.data.messages import dimensions, reading
from trainables.data.origin import Form, Origin, Part, Rows, split_named
from trainables.data.picture import upright_pixels
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError

_REMEDY = "Each item should be (signal, label), the signal being a tensor, an array or a PIL image."


def open_torch(data: object, settings: DatasetSettings) -> Origin:
    parts: dict[str, Part] = {}
    for name, dataset in (data if isinstance(data, Mapping) else {"train": data}).items():
        split = split_named(str(name))
        if split is None or split in parts:
            raise InputError(f"data has the split '{name}'. Give train, validation, test and unlabelled once each.")
        parts[split] = partial(_decode, dataset, split, settings)
    if "train" not in parts:
        raise InputError("data has no training split. Add one under the key 'train'.")
    return Origin("The torch data set", parts)


def _decode(dataset: Any, split: str, settings: DatasetSettings, form: Form | None) -> Rows:
    from torch.utils.data import IterableDataset

    where = f"{split} data set"
    with reading(f"The {where} ({type(dataset).__name__})", _REMEDY):
        streamed = isinstance(dataset, IterableDataset)
        items: Iterable[Any] = dataset if streamed else (dataset[row] for row in range(len(dataset)))
        pairs = [_pair(item, labelled=split != "unlabelled") for item in items]
        if not pairs:
            raise InputError(f"The {where} has no items. Fill it, or leave it out.")
        for row, (signal, _) in enumerate(pairs):
            if signal.shape != pairs[0][0].shape:
                raise InputError(
                    f"{where}[{row}] is {dimensions(signal.shape)}, but item 0 is {dimensions(pairs[0][0].shape)}. "
                    "Bring all to one shape in the data set's transform."
                )
        labels = None
        if split != "unlabelled":
            names = getattr(dataset, "classes", None)
            targets = np.stack([label for _, label in pairs])
            labels = label_texts(targets, f"{where} labels", settings, None if names is None else np.array(names))
        again = range(0 if streamed else min(16, len(pairs)))
        varies = any(not np.array_equal(_pair(dataset[row], labelled=False)[0], pairs[row][0]) for row in again)
    rows = array_rows(np.stack([signal for signal, _ in pairs]), labels, where, settings, form)
    if not varies:
        return rows
    note = f"The {where} has random transforms. One draw is kept, so no later search can reuse its stages: remove them."
    return replace(rows, notes=[*rows.notes, note])


def _pair(item: Any, *, labelled: bool) -> tuple[np.ndarray, np.ndarray]:
    if not labelled:
        return _array(item[0] if isinstance(item, tuple | list) else item), np.empty(0)
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise ValueError("an item is not a pair")
    return _array(item[0]), _array(item[1])


def _array(value: Any) -> np.ndarray:
    import torch

    if isinstance(value, torch.Tensor):
        return (value.float() if value.is_floating_point() else value).numpy(force=True)
    return upright_pixels(value) if isinstance(value, Image.Image) else np.asarray(value)
