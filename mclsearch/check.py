"""``python -m mclsearch.check``"""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mclsearch import command
from mclsearch.config.options import CheckOptions
from mclsearch.config.request import parse

if TYPE_CHECKING:
    from trainables.data.domains import Domains
    from trainables.data.read import Source

_CLASSES_SHOWN = 100


def check(given: dict[str, object]) -> None:
    """Read data as a search would, and show what came of it."""
    options = parse(CheckOptions, given)
    # Imported late, so that help and mistakes need not wait for NumPy.
    from mclsearch.source import read_source
    from trainables.data.sheet import contact_sheet

    source = read_source(options)
    fingerprint = source.fingerprint()
    sheet = options.folder / "cache" / "sheets" / f"{fingerprint[:12]}.png"
    contact_sheet(source.dataset, source.splits["train"], sheet)
    lines = [
        f"data: {options.domains or options.data}",
        *_signals(source),
        *_labels(source),
        *(f"note: {note}" for note in (*source.notes, *source.test_notes())),
        *([f"leak: {leak}" for leak in source.leaks()] or ["leaks: none"]),
        f"contact sheet: {sheet}",
        f"hash without the test split: {source.dataset.fingerprint}",
        f"fingerprint: {fingerprint}",
    ]
    print(*map(_printable, lines), sep="\n")


def _signals(source: "Source | Domains") -> Iterator[str]:
    dataset = source.dataset
    axes = {2: "length", 3: "height x width", 4: "depth x height x width"}[len(dataset.shape)]
    yield f"shape: {'x'.join(map(str, dataset.shape))} ({axes} x channels), {source.splits['train'].signals.dtype}"
    yield f"values: {dataset.offset:g} to {dataset.offset + 1 / dataset.scale:g}, scaled to 0 to 1"
    yield f"flips: {'yes' if dataset.flips else 'no'}"
    yield (
        f"splits: train {dataset.train:,}, validation {dataset.validation:,}, test {len(source.test().targets):,}, "
        f"unlabelled {dataset.unlabelled:,}"
    )
    for number, domain in enumerate(dataset.domains, 1):
        yield f"domain {number}: train {domain.train:,}, validation {domain.validation:,}"


def _labels(source: "Source | Domains") -> Iterator[str]:
    classes = source.dataset.classes
    splits = (source.splits["train"], source.splits["validation"], source.test())
    if not source.dataset.outputs:
        yield "classes: none, since a domain has none"
        return
    if not classes:
        ranges = [f"{column.min():g} to {column.max():g}" for column in splits[0].targets.T]
        yield f"regression targets: {len(ranges)}, in training {', '.join(ranges)}"
        return
    yield f"classes: {len(classes):,}"
    yield f"{'train':>12}{'validation':>12}{'test':>12}  class"
    for label, name in enumerate(classes[:_CLASSES_SHOWN]):
        yield "".join(f"{(split.targets == label).sum():>12,}" for split in splits) + f"  {name}"
    if len(classes) > _CLASSES_SHOWN:
        yield f"{'':36}  and {len(classes) - _CLASSES_SHOWN:,} more"


def _printable(line: str) -> str:
    """Names come from the user's files: escape what would steer the terminal, or what it cannot show."""
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def main(arguments: Sequence[str] | None = None) -> int:
    return command.run("check", check, [CheckOptions], arguments)


if __name__ == "__main__":
    sys.exit(main())
