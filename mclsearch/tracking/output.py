"""Everything in an output folder, brought into MLflow."""

from collections.abc import Callable
from pathlib import Path

from mclsearch.config.options import Places
from mclsearch.final.record import models_in
from mclsearch.locks import is_running
from mclsearch.search.folder import read_record, searches_in
from mclsearch.tracking.connection import Connection
from mclsearch.tracking.models import write_model
from mclsearch.tracking.searches import SearchView
from trainables.errors import InputError


def write_output(connection: Connection, places: Places, warn: Callable[[str], None]) -> dict[Path, str]:
    """Returns each search's and model's link by its folder. One that is damaged does not hide the others."""
    links = {}
    searches = searches_in(places.folder)
    for folder in [*searches, *models_in(places.folder)]:
        try:
            links[folder] = (
                _search(connection, places, folder) if folder in searches else write_model(connection, folder)
            )
        except (InputError, FileNotFoundError) as error:
            warn(f"{folder.name} is left out: {error}")
    return links


def _search(connection: Connection, places: Places, folder: Path) -> str:
    record = read_record(folder)
    view = SearchView(connection, places, record)
    if not is_running(folder):  # A running search writes its own runs.
        view.complete(record)
    return view.link
