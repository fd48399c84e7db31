"""What a search and a final training both start from: the data, and the user's own settings."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from mclsearch.config.options import TrainingOptions
from mclsearch.config.request import Params, Request
from trainables.data.domain_list import domains_in, domains_text
from trainables.data.domains import Domains
from trainables.data.read import Source, is_named, read
from trainables.errors import InputError
from trainables.store import Store

IN_MEMORY = "(a torch Dataset)"
"""Stands for ``data`` in a config whose data came through the Python API."""


def read_source(options: TrainingOptions, data: Any = None, keep: bool = True) -> Source | Domains:
    if data is None and options.data == IN_MEMORY:
        raise InputError("This config was searched on a torch Dataset. Pass that as data=, or give data=PATH.")
    if any(folder.is_file() for folder in (options.folder, *options.folder.parents)):
        raise InputError(f"out={options.out} is a file, or lies in one. Give a folder.")
    if options.domains:
        if data is not None:
            raise InputError("domains takes names and paths, not a torch Dataset. Save each domain as an .npz file.")
        return Domains(domains_in(options.domains), options.dataset, options.folder / "cache", store=keep)
    return read(options.data if data is None else data, options.dataset, options.folder / "cache", store=keep)


def stocked_store(options: TrainingOptions, source: Source | Domains) -> Store:
    """The store, with the data in it. A store outside the output folder learns who uses it, for ``clean``."""
    store = Store(options.store_location)
    store.stamp()
    if store.location != str(options.folder / "store"):
        store.add_user(str(options.folder))
    for dataset, splits in source.sets:
        store.put_data(dataset, splits)
    return store


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("mclsearch", "torch", "ray", "optuna", "mlflow", "numpy")}


def own_config(request: Request[Any], data: object = None) -> Params:
    """The recipe's name and the user's own settings, in a form that works from any folder."""
    options = request.options
    if options.domains:
        place = {"domains": domains_text(options.domains, _absolute)}
    else:
        place = {"data": IN_MEMORY if data is not None else _absolute(options.data)}
    return request.own | {"recipe": options.recipe} | place | request.fixed


def _absolute(data: str) -> str:
    return data if is_named(data) else str(Path(data).expanduser().resolve())
