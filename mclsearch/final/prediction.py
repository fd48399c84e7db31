"""Running an exported model on signals, or on what its sensor measured."""

import math
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from mclsearch.final.record import FinalModel, read_model
from trainables.data.files import existing
from trainables.data.signals import check_numbers
from trainables.data.unlabelled import array_signals, read_array, read_signals
from trainables.errors import InputError
from trainables.lifelong.objectives import squared_loss

_BATCH_NUMBERS = 100_000
Columns = dict[str, list[object]]


def predictions(folder: Path, given: str | Path | np.ndarray, kind: str = "auto") -> Columns:
    """Columns: each row's name, its prediction and, for classes, that class's probability.

    A model that reconstructs gives each image's squared loss and its latent vector instead.
    """
    model = read_model(folder)
    if kind not in ("auto", "signals", "measurements"):
        raise InputError(f"kind={kind} is not valid: it should be auto, signals or measurements.")
    given = str(given) if isinstance(given, str | Path) else np.asarray(given)
    if kind != "signals" and (measurements := _measurements(model, given, kind)) is not None:
        names: list[object] = list(range(len(measurements)))
        outputs = torch.cat(_in_batches(_network(folder / "backend.pt2"), model, measurements))
    elif "encoder" in model.networks:
        return reconstructions(folder, given)[0]
    else:
        names, signals = _signals(model, given)
        student = _network(folder / "student.pt2")
        outputs = torch.cat(_in_batches(lambda batch: student(_scaled(model, batch)), model, signals))

    if model.data.classes:
        probability, label = outputs.softmax(1).max(1)
        classes = [model.data.classes[index] for index in label.tolist()]
        return {
            "input": names,
            "prediction": [*classes],
            "probability": probability.double().round(decimals=6).tolist(),
        }
    heads = ["prediction"] if outputs.shape[1] == 1 else [f"prediction_{n + 1}" for n in range(outputs.shape[1])]
    return {"input": names} | dict(zip(heads, outputs.T.tolist(), strict=True))


def reconstructions(folder: Path, given: str | Path | np.ndarray) -> tuple[Columns, np.ndarray]:
    """Each image's squared loss and latent vector; and the images as (rows, height, width, channels) in 0–255."""
    model = read_model(folder)
    if "encoder" not in model.networks:
        raise InputError(f"{folder} predicts, and cannot reconstruct. Train a lifelong method, such as lkd, for that.")
    names, signals = _signals(model, str(given) if isinstance(given, str | Path) else np.asarray(given))
    encoder, decoder = _network(folder / "encoder.pt2"), _network(folder / "decoder.pt2")

    def rebuilt(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        originals = _scaled(model, batch)
        images = decoder(codes := encoder(originals))
        return squared_loss(originals, images), codes, (255 * images).round().byte()

    losses, codes, images = map(torch.cat, zip(*_in_batches(rebuilt, model, signals), strict=True))
    columns: Columns = {"input": names, "sl": losses.tolist()}
    columns |= {f"z_{number}": column for number, column in enumerate(codes.T.tolist(), 1)}
    return columns, images.numpy()


def save_images(images: np.ndarray, place: Path) -> None:
    """As one .npy file, or as PNG files named by their row."""
    if place.exists() and (place.is_file() or any(place.iterdir())):
        raise InputError(f"{place} exists already, and nothing is overwritten. Give a new name, or remove it.")
    place.parent.mkdir(parents=True, exist_ok=True)
    if place.suffix == ".npy":
        np.save(place, images)
        return
    if images.shape[-1] not in (1, 3):
        raise InputError(f"A PNG file cannot hold {images.shape[-1]} channels. Give a name that ends in .npy.")
    place.mkdir(exist_ok=True)
    for row, image in enumerate(images):
        Image.fromarray(image.squeeze(2) if image.shape[2] == 1 else image).save(place / f"{row:06}.png")


def _signals(model: FinalModel, given: str | np.ndarray) -> tuple[list[object], np.ndarray]:
    try:
        if isinstance(given, str):
            names, signals = read_signals(given, model.data, model.reading)
            return [*names], signals
        signals = array_signals(given, "The array", model.data, model.reading)
        return list(range(len(signals))), signals
    except InputError as error:
        if "backend" not in model.networks or (isinstance(given, str) and not Path(given).expanduser().is_file()):
            raise
        raise InputError(f"{error} If these are measurements, add kind=measurements to see what is amiss.") from None


def _measurements(model: FinalModel, given: str | np.ndarray, kind: str) -> np.ndarray | None:
    """The input as a batch of measurements. Under ``auto``, None if it is not one."""
    if isinstance(given, str):
        existing(given)
    try:
        if "backend" not in model.networks:
            raise InputError("This model has no sensor, so it takes only signals.")
        shape, array = model.networks["backend"].input_shape, read_array(given) if isinstance(given, str) else given
        if not _fits(array, shape):
            raise InputError(
                f"The input is {'x'.join(map(str, array.shape))}, but one measurement is {'x'.join(map(str, shape))}. "
                f"Give rows of that shape, or of {math.prod(shape)} numbers with the last mode varying fastest."
            )
    except InputError:
        if kind == "auto":
            return None
        raise
    if kind == "auto" and _fits(array, model.data.shape):
        raise InputError(
            "The input's shape suits both signals and measurements. Add kind=signals or kind=measurements."
        )
    check_numbers(array, "The input")
    return array.reshape(-1, *shape)


def _fits(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether the array is one value of this shape or rows of them, with sides of 1 left out or all flattened."""
    spellings = {shape, tuple(side for side in shape if side > 1), (math.prod(shape),)}
    return array.shape in spellings or array.shape[1:] in spellings


def _scaled(model: FinalModel, signals: Tensor) -> Tensor:
    return (signals - model.data.offset) * model.data.scale


def _network(file: Path) -> nn.Module:
    if not file.is_file():
        raise InputError(f"{file} is missing. Run the same train command again to export it.")
    with warnings.catch_warnings(action="ignore"):
        return torch.export.load(file).module()


def _in_batches[Result](run: Callable[[Tensor], Result], model: FinalModel, inputs: np.ndarray) -> list[Result]:
    step = max(1, _BATCH_NUMBERS // math.prod(model.data.shape))

    @torch.inference_mode()
    def batch_at(start: int) -> Result:
        return run(torch.from_numpy(inputs[start : start + step].astype(np.float32)))

    # Each thread takes whole batches. Torch's own threads meet after every layer, and stall if one core is busy.
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(batch_at, range(0, len(inputs), step)))
    finally:
        torch.set_num_threads(threads)
