"""What a search and a final training both start from: the data, and the user's own settings."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from mclsearch.config.options import TrainingOptions
from mclsearch.config.request import Params, Request
from trainables.data.read import Source, is_named, read
from trainables.errors import InputError
from trainables.store import Store

IN_MEMORY = "(a torch Dataset)"
"""Stands for ``data`` in a config whose data came through the Python API."""


def read_source(options: TrainingOptions, data: Any = None, keep: bool = True) -> Source:
    if data is None and options.data == IN_MEMORY:
        raise InputError("This config was searched on a torch Dataset. Pass that as data=, or give data=PATH.")
    if any(folder.is_file() for folder in (options.folder, *options.folder.parents)):
        raise InputError(f"out={options.out} is a file, or lies in one. Give a folder.")
    return read(options.data if data is None else data, options.dataset, options.folder / "cache", store=keep)


def stocked_store(options: TrainingOptions, source: Source) -> Store:
    """The store, with the data in it. A store outside the output folder learns who uses it, for ``clean``."""
    store = Store(options.store_location)
    if store.location != str(options.folder / "store"):
        store.add_user(str(options.folder))
    store.put_data(source.dataset, source.splits)
    return store


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("mclsearch", "torch", "ray", "optuna", "mlflow", "numpy")}


def own_config(request: Request[Any], data: object = None) -> Params:
    """The recipe's name and the user's own settings, in a form that works from any folder."""
    given = request.options.data
    place = IN_MEMORY if data is not None else given if is_named(given) else str(Path(given).expanduser().resolve())
    return request.own | {"recipe": request.options.recipe, "data": place} | request.fixed
