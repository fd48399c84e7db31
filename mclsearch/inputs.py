"""What a search and a final training both start from: a stocked store, and the user's own settings."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from mclsearch.config.options import TrainingOptions
from mclsearch.config.request import Params, Request
from mclsearch.source import IN_MEMORY
from trainables.data.domain_list import domains_text
from trainables.data.domains import Domains
from trainables.data.read import Source, is_named
from trainables.store import Store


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
