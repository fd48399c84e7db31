"""The shape of what the sensor measures, however it was typed."""

import math
import re
from itertools import product

from trainables.errors import InputError

Shape = tuple[int, ...]
_RATE = re.compile(r"([0-9]{1,3}(?:\.[0-9]{1,9})?)%")
_CAP = re.compile(r"at_most\(([0-9]{1,7})\)")
_SHAPE = re.compile(r"[0-9]{1,7}(x[0-9]{1,7}){0,3}")


def spelt(value: object) -> str:
    """One spelling for each measurement: ``6x6x1``, ``1%`` or ``at_most(36)``."""
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip().lower()
    tight = re.sub(r"\s", "", text)
    if (rate := _RATE.fullmatch(tight)) and 0 < float(rate[1]) <= 100:
        return f"{float(rate[1]):.9f}".rstrip("0").rstrip(".") + "%"
    if (cap := _CAP.fullmatch(tight)) and int(cap[1]):
        return tight
    text = re.sub(r"\s*[x×*,]\s*", "x", text.strip("[]() "))
    if _SHAPE.fullmatch(text) and all(sides := [int(side) for side in text.split("x")]):
        return written(tuple(sides))
    raise ValueError("it should be a shape of positive sides such as 6x6x1, a rate such as 1%, or at_most(36)")


def written(shape: Shape) -> str:
    return "x".join(map(str, shape))


def shape_of(measurement: str, signal: Shape) -> Shape:
    """The shape that a measurement's text means for this signal."""
    if rate := _RATE.fullmatch(measurement):
        return _nearest(float(rate[1]) / 100, signal)
    if _CAP.fullmatch(measurement):
        raise InputError(f"measurement={measurement} stands for several shapes. Give it alone, to a search.")
    shape = tuple(int(side) for side in measurement.split("x"))
    if len(shape) == len(signal) - 1 and signal[-1] == 1:
        shape = (*shape, 1)
    example = f"such as measurement={written(_nearest(0.01, signal))}"
    if len(shape) != len(signal):
        raise InputError(
            f"measurement={measurement} has {len(shape)} modes, but the signals are {written(signal)}. "
            f"Give one side for each mode, channels last, {example}."
        )
    if any(side > most for side, most in zip(shape, signal, strict=True)):
        raise InputError(
            f"measurement={measurement} is larger than the signals, which are {written(signal)}. "
            f"Keep each side within the signal's, {example}."
        )
    return shape


def shapes_under(measurement: str, signal: Shape) -> list[Shape]:
    """For ``at_most(N)``, the shapes that use as much of N as they can: no side could grow. Else nothing."""
    if not (found := _CAP.fullmatch(measurement)):
        return []
    cap = int(found[1])
    heads: list[Shape] = [()]
    for most in signal[:-1]:
        heads = [(*head, side) for head in heads for side in range(1, min(most, cap // math.prod(head)) + 1)]
    shapes = [(*head, min(signal[-1], cap // math.prod(head))) for head in heads]
    return [
        shape
        for shape in shapes
        if all(
            side == most or math.prod(shape) // side * (side + 1) > cap
            for side, most in zip(shape, signal, strict=True)
        )
    ]


def _nearest(rate: float, signal: Shape) -> Shape:
    """Shrink all modes alike, except that colour goes first, as in the paper: 32x32x3 at 1% is 6x6x1."""
    *sides, channels = signal
    count = rate * math.prod(signal)
    fewest = math.ceil(count / math.prod(sides) - 1e-9)
    kept = max(1, fewest, round(channels * rate ** (1 / len(signal))) if channels > 4 else 1)
    ratio = (count / kept / math.prod(sides)) ** (1 / len(sides))
    options = product(*({max(1, min(side, f(side * ratio))) for f in (math.floor, math.ceil)} for side in sides))
    rounded = tuple(max(1, min(side, round(side * ratio))) for side in sides)
    # Plain rounding keeps squares square; it gives way only when it misses the rate by over a fifth.
    if abs(math.prod(rounded) * kept / count - 1) > 0.2:
        rounded = min(sorted(options, reverse=True), key=lambda option: abs(math.prod(option) * kept - count))
    return (*rounded, kept)
