"""OUT/mlflow.db: made whole or not at all, and told when its folder has moved."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from trainables.errors import RunError

FILE = "mlflow.db"
_PATIENCE = 5
"""Seconds to wait for a database. MLflow itself waits 20 for a lock, and 100 for a server."""
_ROOT = "mlflow.mclsearch.artifacts"
"""A tag on the default experiment: where the artifacts were when the database was last opened."""
_PATHS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "logged_models": ("artifact_location",),
    "model_versions": ("source", "storage_location"),
}


def prepared(out: Path, artifacts: Path) -> str:
    """The URI of the output folder's database, which then exists, is not locked, and points at ``artifacts``."""
    file = out / FILE
    if not file.exists() or not file.stat().st_size:
        _create(file, artifacts)
    _relocate(file, artifacts.as_uri())
    _skip_flushing(_uri(file))
    return _uri(file)


def reached(uri: str) -> str:
    """The URI of the user's database, once that has answered."""
    import sqlalchemy

    url = sqlalchemy.make_url(uri)
    if url.get_backend_name() != "sqlite":
        timeout = {"connect_timeout": _PATIENCE} if url.get_driver_name().startswith(("psycopg", "pymysql")) else {}
        sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=timeout).connect().close()
        if url.get_driver_name().startswith("psycopg"):
            _limit_waiting(uri)
    elif url.database:
        Path(url.database).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(url.database, timeout=_PATIENCE)) as connection:
            connection.execute("BEGIN IMMEDIATE")
    _refuse_other_schema(uri)
    return uri


def _refuse_other_schema(uri: str) -> None:
    """MLflow would migrate it in place, after which the team's own MLflow could not open it."""
    from mlflow.store.db.utils import _get_latest_schema_revision, _get_schema_version
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    if _get_schema_version(SqlAlchemyStore._get_or_create_engine(uri)) not in (None, _get_latest_schema_revision()):
        raise RunError("it belongs to another release of MLflow; give its server's URI, or install that release")


def _limit_waiting(uri: str) -> None:
    """PostgreSQL would wait for ever on a locked table, and its client on a host that has gone."""
    import sqlalchemy
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    for engine in (SqlAlchemyStore._get_or_create_engine(uri), Registry._get_or_create_engine(uri)):
        if not sqlalchemy.event.contains(engine, "do_connect", _impatient):
            sqlalchemy.event.listen(engine, "do_connect", _impatient)
            engine.dispose()


def _impatient(dialect: Any, _: object, arguments: list[Any], named: dict[str, Any]) -> Any:
    limits = {"connect_timeout": _PATIENCE, "keepalives_idle": _PATIENCE, "keepalives_interval": _PATIENCE}
    connection = dialect.connect(*arguments, **limits | {"tcp_user_timeout": round(6000 * _PATIENCE)} | named)
    # Not as an option of the connection, which poolers refuse.
    connection.cursor().execute(f"SET lock_timeout = {round(1000 * _PATIENCE)}")
    connection.commit()
    return connection


def _uri(file: Path) -> str:
    import sqlalchemy

    return sqlalchemy.URL.create("sqlite", database=str(file)).render_as_string()


def _create(file: Path, artifacts: Path) -> None:
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # Migrations are not one transaction: stopped halfway, they leave a file that MLflow can never open.
    with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=file.parent) as folder:
        partial = Path(folder) / FILE
        SqlAlchemyStore(_uri(partial), artifacts.as_uri()).engine.dispose()
        partial.replace(file)
    # MLflow keeps connections for the life of the process, and they may be to a file that was since deleted.
    for store in (SqlAlchemyStore, Registry):
        if engine := store._engine_map.get(_uri(file)):
            engine.dispose()


def _skip_flushing(uri: str) -> None:
    """Waiting for the disk is most of a run's cost. A killed process still damages nothing; a power cut may."""
    import sqlalchemy
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    engine = SqlAlchemyStore._get_or_create_engine(uri)
    if not sqlalchemy.event.contains(engine, "connect", _unflushed):
        sqlalchemy.event.listen(engine, "connect", _unflushed)
        engine.dispose()


def _unflushed(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous = OFF")


def _relocate(file: Path, root: str) -> None:
    """MLflow stores absolute paths, and has no call that changes them."""
    with closing(sqlite3.connect(file, timeout=_PATIENCE)) as connection, connection:
        connection.execute("BEGIN IMMEDIATE")
        row = connection.execute("SELECT value FROM experiment_tags WHERE key = ?", [_ROOT]).fetchone()
        if row and row[0] == root:
            return
        for table, columns in _PATHS.items() if row else ():
            for column in columns:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": f"{row[0]}/", "new": f"{root}/"},
                )
        connection.execute("REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, 0)", [_ROOT, root])
