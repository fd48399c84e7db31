"""OUT/searches/NAME: naming a search, locking it, and its files."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import filelock
import yaml
from pydantic import ValidationError

from mclsearch.config import reading
from mclsearch.config.keys import flattened, nested
from mclsearch.config.options import TuneOptions
from mclsearch.search.record import FORMAT, Definition, Header, Record
from mclsearch.search.study import read_candidates
from trainables.errors import InputError
from trainables.frozen import digest

if TYPE_CHECKING:
    from trainables.stage import Stage

HEADER, JOURNAL = "search.json", "study.log"
WANTED = ".wanted"
"""While a search or a final training is unfinished, this lists what it needs in the store, for ``clean``."""


def folder_for(options: TuneOptions, definition: Definition) -> Path:
    """Where this search lives. A name that another search has is refused, with the difference."""
    stem = re.sub(r"\W+", "_", Path(options.space or "search").stem)[:60]
    folder = options.folder / "searches" / (options.name or f"{stem}-{digest(definition.model_dump(mode='json'))[:6]}")
    if (folder / HEADER).exists() and (stored := read_header(folder).definition) != definition:
        old, new = _described(stored), _described(definition)
        changes = [
            f"{name} was {old.get(name, 'not set')} and is now {new.get(name, 'not set')}"
            for name in old | new
            if old.get(name) != new.get(name)
        ]
        raise InputError(
            f"name={folder.name} is taken by another search: {'; '.join(changes[:8])}. Their scores would not "
            "compare. Give another name, or none; stages are still shared."
        )
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a search or a model for one command. The system releases the lock if the command is killed."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except filelock.Timeout:
        raise InputError(f"{folder.name} is running already. Wait for it, or give another name.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give another out=.") from None
    try:
        yield
    finally:
        lock.release()


def want(folder: Path, stage: "Stage") -> None:
    with (folder / WANTED).open("a") as file:
        print("", *stage.setup.data.fingerprints, *stage.lineage, file=file)


def is_running(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / ".lock", timeout=0):
            return False
    except filelock.Timeout:
        return True


def searches_in(out: Path) -> list[Path]:
    """Oldest first."""
    return [file.parent for file in sorted(out.glob(f"searches/*/{HEADER}"), key=lambda file: file.stat().st_mtime)]


def find_search(out: Path, name: str | None) -> Path:
    """A search by its name or its space's; the latest if several fit, or if no name is given."""
    folders = searches_in(out)
    fitting = [folder for folder in folders if folder.name == name] or [
        folder for folder in folders if name in (None, folder.name.rpartition("-")[0])
    ]
    if not fitting:
        known = f"It has {', '.join(folder.name for folder in folders)}" if folders else "Run mclsearch.tune first"
        raise InputError(f"{out} holds no search{f' named {name}' if name else ''}. {known}, or give another out=.")
    return fitting[-1]


def read_header(folder: Path) -> Header:
    try:
        content = json.loads((folder / HEADER).read_bytes())
        if content["format"] > FORMAT:
            raise InputError(f"{folder} was written by a newer mclsearch. Upgrade to open it.")
        return Header.model_validate(content)
    except (json.JSONDecodeError, KeyError, ValidationError):
        raise InputError(f"{folder / HEADER} is damaged. Remove it and run the same search again.") from None


def read_record(folder: Path) -> Record:
    return Record(folder, read_header(folder), read_candidates(folder / JOURNAL))


def write_header(folder: Path, header: Header) -> None:
    replace_file(folder / HEADER, header.model_dump_json(indent=1))


def write_results(record: Record) -> None:
    """The files that users and their scripts read."""
    header, best, folder = record.header, record.best, record.folder
    replace_file(folder / "candidates.csv", csv_text(candidate_rows(record)))
    summary = {
        "format": FORMAT,
        "name": record.name,
        "metric": header.metric.model_dump(),
        "best": best and best.model_dump(include={"number", "label", "params", "metrics"}) | {"score": best.score},
        "conclusion": record.conclusion,
        "verdict": header.verdict and header.verdict.model_dump(exclude={"stages"}),
        "candidates": {
            state: sum(candidate.state == state for candidate in record.candidates)
            for state in ("complete", "pruned", "failed", "open")
        },
        "stages": header.invocation.model_dump(include={"trained", "reused"}),
        "seconds": {
            "wall": header.invocation.seconds,
            "training": header.invocation.training_seconds,
            "saved": record.seconds_saved,
        },
        "thresholds": [
            span.model_dump(exclude={"outcome"})
            | {"candidate": found and found.number, "score": found and found.score}
            | {"experts": found and found.metrics.get("experts")}
            for span, found in record.intervals
        ],
        "data": header.definition.data.model_dump(),
    }
    replace_file(folder / "summary.json", json.dumps(summary, indent=1))
    if best:
        replace_file(folder / "best.yaml", config_text(record.config(best)))


def candidate_rows(record: Record) -> list[dict[str, object]]:
    """One row per settled candidate. A pruned one has no score, since it never reached its best epoch."""
    verdict, best = record.header.verdict, record.best
    confirmed = {finalist.number: finalist.mean for finalist in verdict.finalists} if verdict else {}
    metrics = dict.fromkeys(name for candidate in record.candidates for name in candidate.metrics if name != "score")
    return [
        {"number": candidate.number, "state": candidate.state, "score": candidate.score}
        | {name: candidate.params.get(name) for name in record.header.definition.ranges}
        | {"best": candidate is best, "confirmed_score": confirmed.get(candidate.number)}
        | {name: candidate.metrics.get(name) for name in metrics}
        | {"epochs_run": len(candidate.scores), "error": candidate.error}
        for candidate in record.candidates
        if candidate.state != "open"
    ]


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


def _described(definition: Definition) -> dict[str, object]:
    plain = flattened(definition.model_dump(exclude={"settings", "ranges"}))
    return plain | definition.settings | {name: str(values) for name, values in definition.ranges.items()}
