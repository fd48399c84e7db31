"""The kinds of file that searches and models both write: CSV, YAML and versioned JSON."""

import csv
import io
import json
import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from mclsearch.config import reading
from mclsearch.config.keys import nested
from trainables.errors import InputError
from trainables.frozen import Frozen


def csv_text(rows: list[dict[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_text, rows[0] if rows else ("number", "state", "score")))
    writer.writerows(map(as_text, row.values()) for row in rows)
    return text.getvalue()


def as_text(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula. Numbers such as -1 are left alone."""
    risky = isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"[+-][0-9.]+", cell)
    return f"'{cell}" if risky else cell


def config_text(config: Mapping[str, object]) -> str:
    return yaml.safe_dump(nested({"format": reading.FORMAT, **config}), sort_keys=False, allow_unicode=True)


def replace_file(file: Path, text: str) -> None:
    """Write a file whole or not at all."""
    partial = file.with_name(f".{file.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(file)


def read_versioned[Model: Frozen](file: Path, model: type[Model], newest: int, damaged: str) -> Model:
    try:
        content = json.loads(file.read_bytes())
        if content["format"] <= newest:
            return model.model_validate(content)
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(damaged) from None
    raise InputError(f"{file.parent} was written by a newer mclsearch. Upgrade to open it.")
