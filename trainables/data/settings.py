"""What a user may say about how their data is read."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from trainables.frozen import Frozen, Real, Whole


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Auto = Annotated[Literal["auto"], BeforeValidator(_lower)]
Share = Annotated[Real, Field(gt=0, lt=0.5)]


class DatasetSettings(Frozen):
    """The ``dataset.*`` keys."""

    split_seed: Whole = Field(0, ge=0)
    """Decides which rows go to the splits that the data does not bring itself."""
    validation: Auto | Share = "auto"
    """Share set aside if the data has no validation split; auto is 0.15, or 0.1 if it has a test split."""
    test: Auto | Share = "auto"
    """Share set aside if the data has no test split; auto is 0.15."""
    task: Annotated[Literal["auto", "classification", "regression"], BeforeValidator(_lower)] = "auto"
    """classification or regression; auto is regression if the labels are fractional numbers."""
    layout: str = "auto"
    """Axes of one signal in an array, from l(ength), d(epth), h(eight), w(idth), c(hannels): hwc, chw, cl, dhw, …"""
    size: str = "auto"
    """Resize images to height×width, such as 32x32; auto is the most common size in the training data."""
    patch: Whole = Field(7, ge=1, le=63)
    """Side of the patches that are cut from a .mat cube; an odd number."""
    flips: Auto | bool = "auto"
    """Whether a left-right mirror keeps the label; auto is true only for the named photo data sets."""

    @property
    def height_width(self) -> tuple[int, ...] | None:
        """``size`` as numbers, or None for auto."""
        return None if self.size == "auto" else tuple(map(int, self.size.split("x")))

    @field_validator("validation", "test", mode="wrap")
    @classmethod
    def _share(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError("it should be auto, or a share above 0 and below 0.5") from None

    @field_validator("flips", mode="wrap")
    @classmethod
    def _switch(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError("it should be auto, true or false") from None

    @field_validator("layout")
    @classmethod
    def _axes(cls, value: str) -> str:
        axes = value.strip().lower()
        if axes != "auto" and "".join(sorted(axes.replace("c", "", 1))) not in ("l", "hw", "dhw"):
            raise ValueError("it should be auto, or the axes of one signal: l, hw or dhw in any order, with c if any")
        return axes

    @field_validator("size", mode="before")
    @classmethod
    def _sides(cls, value: object) -> str:
        text = ("x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)).strip().lower()
        if text == "auto":
            return text
        sides = re.fullmatch(r"[\[(]?\s*([1-9][0-9]{0,3})(?:\s*[x×,]\s*([1-9][0-9]{0,3}))?\s*[\])]?", text)
        if not sides:
            raise ValueError("it should be auto, or height×width such as 32x32")
        return f"{sides[1]}x{sides[2] or sides[1]}"

    @field_validator("patch")
    @classmethod
    def _odd(cls, value: int) -> int:
        if value % 2 == 0:
            raise ValueError("it should be odd, so that a patch has a centre")
        return value
