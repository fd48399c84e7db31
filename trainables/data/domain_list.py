"""The ``domains`` key: a list of ``data`` values, each with optional transforms, as in ``mnist5k,mnist5k:invert``."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass

MOST_DOMAINS = 32
PRESETS = {
    "digits4": "mnist5k,mnist5k:invert,digits,mnist5k:rotate",
    "msfir": "mnist,svhn,fashion_mnist,fashion_mnist:invert,mnist:mirror",
    "cccssm": "celeba500,cacd,cifar10,sub_imagenet,svhn,mnist",
}
_DOMAIN = re.compile(r"(.+?)((?:\s*:\s*(?:invert|mirror|rotate(?:-?[0-9]{1,3})?))*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Domain:
    data: str
    transforms: tuple[str, ...]

    def __str__(self) -> str:
        return ":".join([self.data, *self.transforms])

    @property
    def short(self) -> str:
        """Without its folders."""
        return ":".join([re.split(r"[/\\]", self.data.rstrip("/\\"))[-1], *self.transforms])


def domains_in(value: object) -> list[Domain]:
    """From a preset's name, a list, or text with commas. As in CSV, double quotes protect a comma in a path."""
    if isinstance(value, list | tuple):
        texts = [str(text) for text in value]
    else:
        line = PRESETS.get(str(value).strip().lower(), str(value).strip())
        line = line[1:-1] if line.startswith("[") and line.endswith("]") else line
        texts = next(csv.reader([" ".join(line.splitlines())], skipinitialspace=True), [])
    found = [match for text in texts if (match := _DOMAIN.fullmatch(text.strip()))]
    if len(found) < len(texts) or not 1 <= len(found) <= MOST_DOMAINS:
        raise ValueError(f"it should be {', '.join(PRESETS)}, or 1 to {MOST_DOMAINS} data values with commas between")
    return [Domain(each[1], tuple(re.findall(r"[\w-]+", each[2].lower()))) for each in found]


def domains_text(value: object, place: Callable[[str], str] = str) -> str:
    """One spelling for the list, with ``place`` applied to each ``data`` value."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(Domain(place(d.data), d.transforms) for d in domains_in(value))
    return line.getvalue()
