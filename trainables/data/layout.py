"""Which axis of an array is which. Signals leave here with their channels last."""

import numpy as np

from trainables.data.messages import dimensions
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError

_FEW = 4  # An axis up to this long is taken for channels.
_OBLONG = 8  # Beyond this ratio of sides, a matrix is as likely a recording with many channels as an image.
_SPATIAL = {1: "l", 2: "hw", 3: "dhw"}
_CHOICES = {
    2: "hw (a grey image), lc or cl (a 1-D signal with channels last or first)",
    3: "hwc or chw (an image with channels last or first), or dhw (a volume)",
    4: "dhwc or cdhw (a volume with channels last or first)",
}


def arrange(array: np.ndarray, where: str, settings: DatasetSettings) -> np.ndarray:
    """Put the axes of (rows, …) in order, as ``dataset.layout`` says or as their lengths leave no doubt."""
    shape = array.shape[1:]
    if not 1 <= len(shape) <= 4 or 0 in shape:
        raise InputError(
            f"{where} has shape {array.shape}. Save it as rows × one signal, where a signal has 1 to 4 axes."
        )
    axes = _evident(shape) if settings.layout == "auto" else settings.layout
    if axes is None:
        raise InputError(
            f"{where} holds signals of {dimensions(shape)}, whose axes can be read in several ways. "
            f"Set dataset.layout to {_CHOICES[len(shape)]}."
        )
    if len(axes) != len(shape):
        raise InputError(
            f"{where} holds signals of {dimensions(shape)}, but dataset.layout={axes} names {len(axes)} axes. "
            "Give one letter for each axis of one signal."
        )
    return _channels_last(array, axes)


def arrange_like(array: np.ndarray, where: str, settings: DatasetSettings, shape: tuple[int, ...]) -> np.ndarray:
    """Put the axes of (rows, …), or of a lone signal, in the order that gives signals of a known shape."""
    spatial = _SPATIAL[len(shape) - 1]
    fitting = []
    for rows in (array, array[None]):
        as_trained = _evident(rows.shape[1:]) if settings.layout == "auto" else settings.layout
        for axes in (as_trained, spatial + "c", "c" + spatial, spatial):
            if axes is None or len(axes) != rows.ndim - 1 or set(axes) - {"c"} != set(spatial) or not rows.size:
                continue
            signals = _channels_last(rows, axes)
            resized = settings.size != "auto" and axes == as_trained
            recoloured = spatial == "hw" and {signals.shape[-1], shape[-1]} == {1, 3}
            if (resized or signals.shape[1:-1] == shape[:-1]) and (recoloured or signals.shape[-1] == shape[-1]):
                fitting.append(signals)
    if not fitting:
        raise InputError(
            f"{where} has shape {dimensions(array.shape) or '()'}, but the training signals are {dimensions(shape)}. "
            f"Save it as rows×{dimensions(shape)}."
        )
    return min(fitting, key=lambda signals: signals.shape[-1] != shape[-1])


def _evident(shape: tuple[int, ...]) -> str | None:
    if len(shape) == 1:
        return "l"
    if not 2 <= len(shape) <= 4:
        return None
    first, last, spatial = shape[0], shape[-1], _SPATIAL[len(shape) - 1]
    if first <= _FEW and last <= _FEW:
        if len(shape) == 2 or (first in (1, 3)) == (last in (1, 3)):
            return None
        return spatial + "c" if last in (1, 3) else "c" + spatial
    if last <= _FEW:
        return spatial + "c"
    if first <= _FEW:
        return "c" + spatial
    return "hw" if len(shape) == 2 and max(shape) <= _OBLONG * min(shape) else None


def _channels_last(array: np.ndarray, axes: str) -> np.ndarray:
    if "c" not in axes:
        array, axes = array[..., None], axes + "c"
    return array.transpose(0, *(1 + axes.index(axis) for axis in "ldhwc" if axis in axes))
