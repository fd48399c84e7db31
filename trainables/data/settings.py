"""What a user may say about how their data is read."""

import re
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from trainables.frozen import Frozen, Real, Whole


def _one_of(expected: str) -> WrapValidator:
    """Accept any letter case, and give one reason where a union would give one for each of its members."""

    def check(value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value.strip().lower() if isinstance(value, str) else value)
        except ValidationError:
            raise ValueError(f"it should be {expected}") from None

    return WrapValidator(check)


def _axes(value: str) -> str:
    axes = value.strip().lower()
    if axes != "auto" and "".join(sorted(axes.replace("c", "", 1))) not in ("l", "hw", "dhw"):
        raise ValueError("it should be auto, or the axes of one signal: l, hw or dhw in any order, with c if any")
    return axes


def _sides(value: object) -> str:
    text = ("x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)).strip().lower()
    if text == "auto":
        return text
    sides = re.fullmatch(r"[\[(]?\s*([1-9][0-9]{0,3})(?:\s*[x×,]\s*([1-9][0-9]{0,3}))?\s*[\])]?", text)
    if not sides:
        raise ValueError("it should be auto, or height×width such as 32x32")
    return f"{sides[1]}x{sides[2] or sides[1]}"


def _odd(value: int) -> int:
    if value % 2 == 0:
        raise ValueError("it should be odd, so that a patch has a centre")
    return value


Share = Annotated[
    Literal["auto"] | Annotated[Real, Field(gt=0, lt=0.5)], _one_of("auto, or a share above 0 and below 0.5")
]
Task = Annotated[Literal["auto", "classification", "regression"], _one_of("auto, classification or regression")]


class DatasetSettings(Frozen):
    """The ``dataset.*`` keys."""

    split_seed: Whole = Field(0, ge=0)
    """Decides which rows go to the splits that the data does not bring itself."""
    validation: Share = "auto"
    """Share set aside if the data has no validation split; auto is 0.15, or 0.1 if it has a test split."""
    test: Share = "auto"
    """Share set aside if the data has no test split; auto is 0.15."""
    task: Task = "auto"
    """classification or regression; auto is regression if the labels are fractional numbers."""
    layout: Annotated[str, AfterValidator(_axes)] = "auto"
    """Axes of one signal in an array, from l(ength), d(epth), h(eight), w(idth), c(hannels): hwc, chw, cl, dhw, ..."""
    size: Annotated[str, BeforeValidator(_sides)] = "auto"
    """Resize images to this height and width, such as 32x32; auto is the most common size in the training data."""
    patch: Annotated[Whole, Field(ge=1, le=63), AfterValidator(_odd)] = 7
    """Side of the patches that are cut from a .mat cube; an odd number."""
    flips: Annotated[Literal["auto"] | bool, _one_of("auto, true or false")] = "auto"
    """Whether a left-right mirror keeps the label; auto is true only for the named photo data sets."""

    @property
    def height_width(self) -> tuple[int, ...] | None:
        """``size`` as numbers, or None for auto."""
        return None if self.size == "auto" else tuple(map(int, self.size.split("x")))
