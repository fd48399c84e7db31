"""Rows of cells from delimited text."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from trainables.data.messages import reading
from trainables.errors import InputError

TABLES = (".csv", ".tsv", ".txt")
DELIMITERS = ",;\t"

Line = tuple[int, list[str]]


def read_text(path: Path) -> str:
    with reading(path, "Save it as CSV UTF-8."):
        return path.read_text(encoding="utf-8-sig")


def lines(text: str, delimiter: str, path: Path, *, strict: bool = True) -> Iterator[Line]:
    """The rows that are not blank, with their line numbers, and without padding or empty cells at the end."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path} line {number} cannot be read: {error}. End a quoted cell with its closing quote."
        ) from error
