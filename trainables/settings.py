"""Settings that every method has. Nothing here imports torch, so that ``--help`` is instant."""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from trainables.data.dataset import Dataset
from trainables.frozen import Frozen, Real, Whole


def _import_path(text: str) -> str:
    if not re.fullmatch(r"[\w.]+(:\w+)?", text):
        raise ValueError("it should be a name, or an import path such as package.module:name")
    return text


Epochs = Annotated[Whole, Field(ge=1, le=100_000)]
ImportPath = Annotated[str, AfterValidator(_import_path)]


class Schedule(Frozen):
    """How one stage is optimised with Adam."""

    epochs: Epochs = 8
    """Passes over the training data."""
    batch: Whole = Field(64, ge=2)
    """Signals per step."""
    rate: Real = Field(0.01, gt=0)
    """The highest learning rate."""
    decay: Literal["one_cycle", "steps", "early_steps", "none"] = "one_cycle"
    """one_cycle; steps (÷10 at 1/2 and 3/4 of the epochs); early_steps (÷10 at 2/13 and 9/13); none."""
    beta1: Real = Field(0.9, ge=0, lt=1)
    """Adam's β₁."""
    beta2: Real = Field(0.999, ge=0, lt=1)
    """Adam's β₂."""
    weight_decay: Real = Field(0, ge=0)
    """The L2 penalty."""
    max_norm: Real = Field(0, ge=0)
    """The largest norm of one output unit's weights; 0 for no limit."""

    @property
    def schedule(self) -> "Schedule":
        """These fields alone, without those that a subclass adds for other stages."""
        return Schedule(**{name: getattr(self, name) for name in Schedule.model_fields})


def _one_spelling(method: str) -> str:
    return method if ":" in method else method.lower()


class Settings(Frozen):
    """The base of a method's settings. Every field can be searched. The defaults are the ``quick`` recipe."""

    recipes: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    """What each other recipe changes, by dotted key."""
    contrasts: ClassVar[tuple[str, ...]] = ()
    """Keys whose every value sends its best candidate to confirmation."""
    symbols: ClassVar[Mapping[str, str]] = {"method": ""}
    """What stands before a key's value in a candidate's short name."""
    threshold_key: ClassVar[str | None] = None
    """The key that acts only through its stages' decisions. Left as None, all of its outcomes are searched."""
    default_domains: ClassVar[str | None] = None
    """Set where the method needs ``domains`` in place of ``data``."""

    method: Annotated[ImportPath, AfterValidator(_one_spelling)] = "mclwp"
    """mclwp, mclwp_s, mcl, mclwop, lkd, joint, another of docs/methods.md, or your own as package.module:NAME."""
    epochs: Epochs | None = None
    """One number of epochs for every stage (T excepted), for smoke runs."""

    def alternatives(self, data: Dataset) -> dict[str, list[str]]:
        """The keys whose value stands for several, once the data is known. They are searched."""
        return {}
