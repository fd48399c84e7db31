"""Rows from image files: decoded in parallel, and brought to one size, depth and number of channels."""

import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from trainables.data.messages import counted, dimensions, some
from trainables.data.origin import Form, Rows
from trainables.data.picture import MAX_PIXELS, Picture, decode_all, decode_packed, unpacked
from trainables.data.settings import DatasetSettings
from trainables.data.signals import MAX_BYTES, check_size, compact, in_units, recolour
from trainables.errors import InputError

_SMALL = 128 * 128  # Up to this many pixels, decoding a file costs little more than measuring it.
_WORTH_WORKERS = 3.0  # Seconds of decoding, below which starting worker processes gains nothing.


def image_rows(
    files: Sequence[str],
    labels: Sequence[str],
    places: Sequence[str],
    where: str,
    settings: DatasetSettings,
    form: Form | None,
) -> Rows:
    """Decode files to the form's size, else to ``dataset.size``, else to their most common size."""
    if form is not None and (len(form.shape) != 3 or form.shape[-1] not in (1, 3)):
        raise InputError(
            f"{where} holds images, but the training signals are {dimensions(form.shape)}. Save them as an array."
        )
    size = form.shape[:2] if form else settings.height_width
    if size:
        check_size(len(files), (*size, 1), where)
    pictures = _decode(files, size, min(_SMALL, MAX_BYTES // (3 * len(files))))
    sizes = Counter(picture.shape[:2] for picture in pictures if not picture.problem)
    if sizes:
        size = size or min(sizes, key=lambda candidate: (-sizes[candidate], candidate))
        check_size(len(files), (*size, max(picture.shape[2] for picture in pictures if picture.shape)), where)
        again = [
            row
            for row, picture in enumerate(pictures)
            if not picture.problem and (picture.pixels is None or picture.pixels.shape[:2] != size)
        ]
        redone = _decode([files[row] for row in again], size, MAX_PIXELS)
        for row, picture in zip(again, redone, strict=True):
            pictures[row] = picture
    broken = [f"\n  {place}: {each.problem}" for place, each in zip(places, pictures, strict=True) if each.problem]
    if broken or not size:
        raise InputError(f"{counted(len(broken), 'image')} cannot be read. Replace or remove:{''.join(broken)}")

    places_array, notes = np.array(places), []
    if resized := sorted(dimensions(other) for other in sizes if other != size):
        notes.append(
            f"Resized {counted(len(files) - sizes[size], 'image')} of {where} from {some(resized)} "
            f"to {dimensions(size)}."
        )
    if transparent := [row for row, picture in enumerate(pictures) if picture.transparent]:
        notes.append(f"Transparent pixels were laid on white in {some(places_array[transparent])}.")
    signals, narrowed = _one_depth(pictures, places_array, form)
    signals, recoloured = recolour(signals, form)
    return Rows(signals, np.array(labels)[:, None], places_array, notes + narrowed + recoloured)


def _decode(files: Sequence[str], size: tuple[int, ...] | None, largest: int) -> list[Picture]:
    """Decode here while the rest promises to be quick, and hand it to worker processes once it does not."""
    step = min(2000, len(files) // 50 + 1)
    chunks = [files[start : start + step] for start in range(0, len(files), step)]
    pictures: list[Picture] = []
    start = time.perf_counter()
    for done, chunk in enumerate(chunks, 1):
        pictures += decode_all(chunk, size, largest)
        spent = time.perf_counter() - start
        if spent > _WORTH_WORKERS / 10 and spent / done * (len(chunks) - done) > _WORTH_WORKERS:
            return pictures + _decode_in_workers(chunks[done:], size, largest)
    return pictures


def _decode_in_workers(chunks: list[Sequence[str]], size: tuple[int, ...] | None, largest: int) -> list[Picture]:
    # Processes, because for small files the time goes to Python; joblib's, as they neither fork nor rerun __main__.
    from joblib import Parallel, delayed, parallel_config

    with parallel_config("loky", idle_worker_timeout=2, inner_max_num_threads=1):
        workers = Parallel(n_jobs=-1, batch_size=1, max_nbytes=None)
        decoded = workers(delayed(decode_packed)(chunk, size, largest) for chunk in chunks)
    return [picture for chunk in decoded for picture in unpacked(chunk)]


def _one_depth(pictures: list[Picture], places: np.ndarray, form: Form | None) -> tuple[np.ndarray, list[str]]:
    """Stack pictures. Sixteen bits are kept where all training images have them, and cut to eight otherwise."""
    pixels = [picture.pixels for picture in pictures if picture.pixels is not None]
    bits = np.array([picture.bits for picture in pictures])
    wide = np.array([each.dtype != np.uint8 for each in pixels])
    shape = max(each.shape for each in pixels)
    signals: np.ndarray = np.empty((len(pixels), *shape), np.float32 if wide.any() else np.uint8)
    for row, each in enumerate(pixels):
        signals[row] = each
    if (bits == 32).any():
        if (bits != 32).any():
            raise InputError(
                f"{some(places[bits == 32])}: floating-point pixels among integer images such as "
                f"{places[bits != 32][0]}, so their scales are unknown. Save all in one way."
            )
        return in_units(signals, form), []
    notes = []
    deep = wide.any() and signals[wide].max() > 255
    if (form.top > 255) if form else (deep and (bits == 16).all()):
        signals = signals.astype(np.float32, copy=False)
        signals[~wide] *= 257
    elif deep:
        signals[wide] //= 256
        notes.append(f"Cut 16-bit pixels to 8 bits, as other images have, in {some(places[wide])}.")
    return in_units(compact(signals), form), notes
