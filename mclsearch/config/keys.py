"""Settings classes seen as flat, dotted keys: for help, for validation and for naming the nearest key."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from trainables.errors import InputError
from trainables.frozen import Frozen

Value = bool | int | float | str | None


@dataclass(frozen=True)
class Key:
    name: str
    field: FieldInfo
    default: object
    meaning: str
    owner: type[Frozen]
    """The class that has the field, and perhaps validators for it."""

    def validated(self, value: object) -> Any:
        """The value as this key's type has it. Text is parsed only as far as that type asks."""
        try:
            leaf = self.name.rpartition(".")[2]
            blank = self.owner.model_construct(**dict.fromkeys(self.owner.model_fields))
            return getattr(self.owner.__pydantic_validator__.validate_assignment(blank, leaf, value), leaf)
        except ValidationError as error:
            if value is None:
                raise InputError(f"{self.name} has no value. Give it one, or leave it out.") from None
            if isinstance(value, str) and value.strip().lower() in get_args(self.field.annotation):
                return value.strip().lower()
            reason = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            raise InputError(f"{self.name}={_shown(value)} is not valid: {reason}.") from None


@cache
def keys_of(model: type[Frozen]) -> dict[str, Key]:
    keys: dict[str, Key] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, Frozen):
            defaults = flattened(field.default.model_dump())
            for inner in keys_of(type(field.default)).values():
                dotted = f"{name}.{inner.name}"
                keys[dotted] = Key(dotted, inner.field, defaults[inner.name], inner.meaning, inner.owner)
        else:
            # A subclass that only changes a default keeps its base's description.
            bases = (getattr(base, "model_fields", {}).get(name) for base in model.__mro__)
            meaning = next((base.description for base in bases if base and base.description), "")
            keys[name] = Key(name, field, field.default, meaning, model)
    return keys


def built[Model: Frozen](model: type[Model], values: Mapping[str, object]) -> Model:
    """The model with these dotted values over its defaults."""
    defaults = {name: key.default for name, key in keys_of(model).items() if not key.field.is_required()}
    try:
        return model.model_validate(nested(defaults | dict(values)))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        if first["type"] == "missing":
            raise InputError(f"{where} is missing. Give it as {where}=…; --help says more.") from None
        raise InputError(f"{where or 'The settings'}: {first['msg'].removeprefix('Value error, ')}.") from None


def unknown(name: str, known: Iterable[str]) -> InputError:
    known = list(known)
    inside = [key for key in known if key.startswith(f"{name}.")]
    if inside:
        return InputError(f"{name} is a group of keys. Set one of {', '.join(inside)}.")
    nearest = difflib.get_close_matches(name.lower(), known, 1, 0.75) or [
        key for key in known if key.rpartition(".")[2] == name.rpartition(".")[2]
    ]
    nearest = nearest or difflib.get_close_matches(name.lower(), known, 1, 0)
    return InputError(f"Unknown key {_shown(name)}. Did you mean {' or '.join(nearest[:3])}? --help lists the keys.")


def flattened(tree: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in flattened(value).items()}
        else:
            flat[name] = value
    return flat


def nested(flat: Mapping[str, object]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in flat.items():
        *groups, leaf = name.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[leaf] = value
    return tree


def _shown(value: object) -> str:
    text = str(value)
    return text if len(text) <= 80 else f"{text[:80]}…"
