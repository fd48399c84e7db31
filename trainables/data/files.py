"""Finds files, leaving out what notebooks and operating systems leave behind."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from trainables.data.messages import reading
from trainables.data.picture import EXTENSIONS
from trainables.errors import InputError

_LITTER = {
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
}


@dataclass
class Listing:
    """Sorted paths. They are text, because making a Path of each takes longer than reading a warm cache."""

    folders: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def existing(path: str | Path, remedy: str = "Check the path.") -> Path:
    """The absolute path of a file or folder that the user named."""
    if not str(path).strip():
        raise InputError(f"The path is empty. {remedy}")
    with reading(path, remedy):
        found = Path(path).expanduser().absolute()
        if not found.exists():
            raise InputError(f"{path} does not exist. {remedy}")
    return found


def listing(folder: str) -> Listing:
    """What lies directly in a folder."""
    found = Listing()
    with reading(folder, "Check its permissions."), os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.lower()
            if name.startswith(".") or name in _LITTER:
                continue
            kind = found.folders if entry.is_dir() else found.images if name.endswith(EXTENSIONS) else found.others
            kind.append(entry.path)
    return Listing(sorted(found.folders), sorted(found.images), sorted(found.others))


def walk(folder: str, above: frozenset[Path] = frozenset()) -> Listing:
    """What lies in a folder at any depth, through links too."""
    found, real = listing(folder), Path(folder).resolve()
    if real in above:
        raise InputError(f"{folder} links back to {real}, which holds it. Remove the link.")
    for child in list(found.folders):
        below = walk(child, above | {real})
        found.folders += below.folders
        found.images += below.images
        found.others += below.others
    return found
