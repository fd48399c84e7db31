"""OUT/searches/NAME: naming a search, finding it, and its definition."""

import re
from pathlib import Path

from mclsearch.config.keys import flattened
from mclsearch.config.options import TuneOptions
from mclsearch.files import read_versioned, replace_file
from mclsearch.search.record import FORMAT, Definition, Header, Record
from mclsearch.search.study import read_candidates
from trainables.errors import InputError
from trainables.frozen import digest

HEADER, JOURNAL = "search.json", "study.log"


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
    damaged = f"{folder / HEADER} is damaged. Remove it and run the same search again."
    return read_versioned(folder / HEADER, Header, FORMAT, damaged)


def read_record(folder: Path) -> Record:
    header, candidates = read_header(folder), read_candidates(folder / JOURNAL)
    if header.verdict and any(finalist.number >= len(candidates) for finalist in header.verdict.finalists):
        header = header.model_copy(update={"verdict": None})  # The journal was lost, and the same search refills it.
    return Record(folder, header, candidates)


def write_header(folder: Path, header: Header) -> None:
    replace_file(folder / HEADER, header.model_dump_json(indent=1))


def _described(definition: Definition) -> dict[str, object]:
    plain = flattened(definition.model_dump(exclude={"settings", "ranges"}))
    return plain | definition.settings | {name: str(values) for name, values in definition.ranges.items()}
