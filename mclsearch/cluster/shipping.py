"""The user's own networks and stages, laid out for Ray to send to a cluster's workers."""

import shutil
from collections.abc import Mapping
from pathlib import Path


def packed(files: Mapping[str, Path], folder: Path) -> list[str]:
    """Copy the files, so that nothing that lies beside them travels. Returns Ray's ``py_modules``."""
    for name, file in files.items():
        module = folder.joinpath(*name.split("."))
        copy = module / file.name if file.name == "__init__.py" else module.with_suffix(".py")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return sorted(map(str, folder.iterdir()))
