"""The base of every setting and stage: a validated value that cannot change."""

import hashlib
import json
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict


class Frozen(BaseModel):
    """An immutable value. The docstring under a field is its line in ``--help``."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, validate_default=True
    )


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


# Adding zero turns -0.0 into 0.0, which would otherwise hash as another value.
Real = Annotated[float, BeforeValidator(_not_boolean), AfterValidator(lambda value: value + 0.0)]
Whole = Annotated[int, BeforeValidator(_not_boolean)]


def digest(value: object) -> str:
    """Hash anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
