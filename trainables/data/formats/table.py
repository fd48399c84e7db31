"""A CSV or TSV of image paths, with labels and splits, as a spreadsheet saves it."""

import os
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from trainables.data.formats.delimited import DELIMITERS, Line, lines, read_text
from trainables.data.images import image_rows
from trainables.data.messages import some
from trainables.data.origin import Origin, Part, split_named
from trainables.data.picture import EXTENSIONS
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError

_HEADINGS = {  # In order of preference.
    "path": ("path", "filepath", "imagepath", "imgpath", "file", "filename", "imagefile", "image", "img", "imagename"),
    "label": ("label", "labels", "class", "classname", "target", "category", "y"),
    "split": ("split", "set", "subset", "partition", "usage"),
}
_PREAMBLE = 50  # Rows within which the table must begin.


@dataclass(frozen=True)
class Entry:
    """One row of the table."""

    line: int
    written: str
    """The path as the table has it."""
    file: str
    label: str
    split: str

    def place(self, table: Path) -> str:
        return f"{table} line {self.line} ({self.written})"


def open_table(path: Path, settings: DatasetSettings) -> Origin:
    entries, notes = read_entries(path, labelled=True)
    by_split: dict[str, list[Entry]] = {}
    for entry in _with_decimal_points(entries, path, settings):
        by_split.setdefault(_split(entry, path), []).append(entry)
    if "train" not in by_split:
        raise InputError(f"{path} has no training row with a label. Fill in labels, and mark rows as train.")
    parts: dict[str, Part] = {}
    for split, rows in by_split.items():
        places = [row.place(path) for row in rows]
        files, labels = [row.file for row in rows], [row.label for row in rows]
        parts[split] = partial(image_rows, files, labels, places, str(path), settings)
    test_files = [row.file for row in by_split.pop("test", [])]
    files = [row.file for rows in by_split.values() for row in rows]
    return Origin(str(path), parts, [str(path), *files], [str(path), *test_files], notes)


def read_entries(path: Path, *, labelled: bool) -> tuple[list[Entry], list[str]]:
    """The rows, each with a file that exists, and notes on what else the table held."""
    text = read_text(path)
    delimiter, above, first = _beginning(text, path)
    headed = above[-1] if above and (len(above[-1][1]) >= max(2, len(first[1])) or _named(above[-1], path)) else None
    columns = _columns(headed, first, path, labelled=labelled)
    header = headed[1] if headed else []
    width = max(len(header), len(first[1]) if not headed else 0, max(columns.values()) + 1)
    skipped = [f"line {number}" for number, _ in (above[:-1] if headed else above)]
    folder, entries, missing = str(path.parent), [], []
    for number, cells in lines(text, delimiter, path):
        if number < first[0] or cells == header:
            continue
        if len(cells) > width:
            raise InputError(
                f"{path} line {number} has {len(cells)} cells where the table has {width} columns. "
                f"Put quotes around a cell that contains {delimiter!r}, or add the missing heading."
            )
        cell = {role: cells[column] if column < len(cells) else "" for role, column in columns.items()}
        written = cell["path"]
        if written.startswith("#") and not _is_image(written):
            skipped.append(f"line {number}")
        elif file := _locate(written, folder):
            entries.append(Entry(number, written, file, cell.get("label", ""), cell.get("split", "train")))
        else:
            missing.append(f"\n  line {number}: {written or '(no path)'}")
    if missing:
        raise InputError(
            f"{path} names files that do not exist (paths count from {folder}). Correct or remove:{''.join(missing)}"
        )
    unused = [heading for column, heading in enumerate(header) if heading and column not in columns.values()]
    skipped += [f"column '{heading}'" for heading in unused]
    notes = [f"Skipped in {path}: {some(skipped, 10)}."] if skipped else []
    if headed and "label" in columns and "label" not in _named(headed, path):
        notes.append(
            f"Line {headed[0]} of {path} is read as the header, with '{header[columns['label']]}' as the label."
        )
    return entries, notes


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(EXTENSIONS)


def _beginning(text: str, path: Path) -> tuple[str, list[Line], Line]:
    """The delimiter, the rows above the first that names an image, and that row."""
    found = []
    for delimiter in DELIMITERS:
        rows = list(islice(lines(text, delimiter, path, strict=False), _PREAMBLE))
        starts = [index for index, (_, cells) in enumerate(rows) if any(map(_is_image, cells))]
        if starts:
            # A wrong delimiter leaves most rows in one piece, or cuts their paths apart.
            evidence = sum(len(rows[index][1]) > 1 for index in starts), len(starts)
            headings = [index for index in range(starts[0]) if len(_named(rows[index], path)) > 1]
            start = headings[-1] + 1 if headings else starts[0]
            found.append(((bool(headings), *evidence), (delimiter, rows[:start], rows[start])))
    if not found:
        raise InputError(
            f"{path} names no image file (such as cats/1.png) in its first {_PREAMBLE} rows. "
            "Give it the columns path and label, separated by commas, semicolons or tabs."
        )
    return max(found, key=lambda candidate: candidate[0])[1]


def _named(row: Line, path: Path) -> dict[str, int]:
    """The columns that a row names, if it is a header."""
    headings = [re.sub(r"[\s_.#-]", "", cell.casefold()) for cell in row[1]]
    columns = {}
    for role, choices in _HEADINGS.items():
        if heading := next((choice for choice in choices if choice in headings), None):
            if headings.count(heading) > 1:
                raise InputError(f"{path} line {row[0]} has the column '{heading}' twice. Rename or remove one.")
            columns[role] = headings.index(heading)
    return columns


def _columns(header: Line | None, first: Line, path: Path, *, labelled: bool) -> dict[str, int]:
    """Columns by role: as the header names them, else as the first row leaves no doubt."""
    columns = _named(header, path) if header else {}
    cells = first[1]
    evident = {"path": _is_image, "split": split_named}
    for role, fits in evident.items():
        fitting = [column for column, cell in enumerate(cells) if fits(cell) and column not in columns.values()]
        if role not in columns and len(fitting) == 1:
            columns[role] = fitting[0]
    rest = [column for column, cell in enumerate(header[1] if header else cells) if cell]
    rest = [column for column in rest if column not in columns.values()]
    if "label" not in columns and len(rest) == 1:
        columns["label"] = rest[0]
    for role in ("path", "label") if labelled else ("path",):
        if role not in columns:
            number, shown = header or first
            raise InputError(
                f"{path} line {number} ({some(shown, 8)}) does not say which column is the {role}. "
                "Begin the table with a header that names the columns path, label and, optionally, split."
            )
    return columns


def _locate(written: str, folder: str) -> str | None:
    """The file, also where the table was made on a system with other separators or other encodings of accents."""
    for spelling in (written, *(unicodedata.normalize(form, written.replace("\\", "/")) for form in ("NFC", "NFD"))):
        # Unlike pathlib, os.path is quick enough to call for every row, and answers no to a path that is not valid.
        if os.path.isfile(file := os.path.join(folder, os.path.expanduser(spelling))):  # noqa: PTH111, PTH113, PTH118
            return file
    return None


def _split(entry: Entry, path: Path) -> str:
    split = split_named(entry.split)
    if split == "unlabelled" or (not entry.label and (split == "train" or not entry.split)):
        return "unlabelled"
    if split is None:
        raise InputError(
            f"{entry.place(path)}: the split is {repr(entry.split) if entry.split else 'empty'}. "
            "Write train, validation, test or unlabelled."
        )
    if not entry.label:
        raise InputError(f"{entry.place(path)}: a {split} row has no label. Add one, or set its split to unlabelled.")
    return split


def _with_decimal_points(entries: list[Entry], path: Path, settings: DatasetSettings) -> list[Entry]:
    """Read 1,5 as 1.5, which would otherwise become a class."""
    commas = [entry for entry in entries if re.fullmatch(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?", entry.label)]
    if not commas or settings.task == "classification":
        return entries
    thousands = all(re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", entry.label) for entry in commas)
    if thousands or any("." in entry.label for entry in entries):
        raise InputError(
            f"{commas[0].place(path)}: the comma in '{commas[0].label}' may mark decimals or thousands. "
            "Write numbers with a decimal point and no other mark, or set dataset.task=classification."
        )
    changed = {entry.line for entry in commas}
    return [
        replace(entry, label=entry.label.replace(",", ".")) if entry.line in changed else entry for entry in entries
    ]
