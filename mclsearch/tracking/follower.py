"""Keeps MLflow up to date during a search, without ever holding the search up."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from mclsearch.config.options import Places
from mclsearch.search.record import Record
from mclsearch.tracking.connection import check_uri, connect, trouble

if TYPE_CHECKING:
    from mclsearch.tracking.searches import SearchView

_GATHER_SECONDS = 1
_RETRY_SECONDS = 30


class Follower:
    """One thread writes the latest record that it was given, and skips those that came while it was busy."""

    def __init__(self, places: Places, warn: Callable[[str], None]) -> None:
        check_uri(places)
        self._places, self._warn, self._warned = places, warn, False
        self._view: SearchView | None = None
        self._latest: Record | None = None
        self._final: Record | None = None
        self._news, self._closing = threading.Event(), threading.Event()
        self._abandoned = False
        self._thread = threading.Thread(target=self._follow, name="mlflow", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._abandoned = kind is not None and not issubclass(kind, Exception)
        self._closing.set()
        self._news.set()
        if not self._abandoned:
            self._thread.join()

    def update(self, record: Record) -> None:
        self._latest = record
        self._news.set()

    def finish(self, record: Record) -> None:
        self._final = record

    def _follow(self) -> None:
        while self._news.wait() and not self._closing.wait(_GATHER_SECONDS):
            self._news.clear()
            if not self._closing.is_set() and not self._write(self._latest, final=False):
                self._closing.wait(_RETRY_SECONDS)
                self._news.set()
            if self._closing.is_set():
                break
        if not self._abandoned:
            self._write(self._final or self._latest, final=self._final is not None)

    def _write(self, record: Record | None, final: bool) -> bool:
        if record is None:
            return True
        try:
            # The end starts afresh, as the experiment may have been deleted meanwhile.
            if final or not self._view:
                connection = connect(self._places)
                from mclsearch.tracking.searches import SearchView

                self._view = SearchView(connection, self._places, record)
            (self._view.complete if final else self._view.follow)(record)
        except Exception as error:  # Whatever ails a view, the search goes on.
            self._view = None
            if not self._warned and not self._abandoned:
                self._warned = True
                self._warn(f"{trouble(self._places, error)} Nothing is lost: mclsearch.ui fills in missing runs.")
            return False
        return True
