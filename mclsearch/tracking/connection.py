"""Opening MLflow: quietly, with no outside contact, and without waiting long for what is down."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from mclsearch.config.options import Places
from mclsearch.tracking import database
from trainables.errors import InputError, RunError

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SQL = re.compile(r"(sqlite|postgresql|mysql|mssql)\b")
_PREFERRED = {
    "MLFLOW_MODEL_CATALOG_URI": "",  # The server would fetch language models' prices from GitHub.
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default MLflow retries for minutes. Here the next sync is the retry.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}


@dataclass(frozen=True)
class Connection:
    client: "MlflowClient"
    artifacts: Path | None
    """Where new experiments keep their files. A server decides that itself."""
    own: bool
    """Whether this is the output folder's own database, which shows nobody else's runs."""


def configure() -> None:
    """Set what MLflow reads when it is imported."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for name, value in _PREFERRED.items():
        os.environ.setdefault(name, value)
    # Its error logs would repeat URIs, with their credentials.
    logging.getLogger("mlflow").setLevel(logging.CRITICAL)


def check_uri(places: Places) -> None:
    if places.tracking and not re.match(r"(?!file:)[a-z][\w+.-]+://|databricks$|arn:", places.tracking):
        raise InputError(
            "tracking is not the URI of an MLflow server or database. Give one such as http://host:5000 or "
            "postgresql://host/name, or leave it out for a file in the output folder."
        )


def is_server(places: Places) -> bool:
    return bool(places.tracking and not _SQL.match(places.tracking))


def connect(places: Places) -> Connection:
    configure()
    from mlflow import MlflowClient

    if is_server(places):
        return Connection(MlflowClient(places.tracking, places.tracking), None, own=False)
    artifacts = places.folder / "artifacts"
    # MLflow creates its tables without a lock, so two commands that start together would break each other's.
    with filelock.FileLock(places.folder / ".mlflow.lock", timeout=60):
        uri = database.reached(places.tracking) if places.tracking else database.prepared(places.folder, artifacts)
        return Connection(MlflowClient(uri, uri), artifacts, own=not places.tracking)


def shown(places: Places) -> str:
    """Where MLflow is, without credentials."""
    if not places.tracking:
        return str(places.folder / database.FILE)
    scheme, separator, rest = places.tracking.partition("://")
    credentials, _, address = rest.rpartition("@")
    # With a ? before the last @, what follows may be the end of a password in the query.
    return scheme + separator + ("…" if "?" in credentials else re.split(r"[?#;]", address)[0])


def trouble(places: Places, error: Exception) -> str:
    """Libraries repeat parts of a URI in their messages, so none is quoted if the URI may hold a secret."""
    secret = places.tracking and shown(places) != places.tracking and not isinstance(error, ImportError | RunError)
    cause = type(error).__name__ if secret else " ".join(str(error).split())[:200] or type(error).__name__
    missing = isinstance(error, ImportError) and "psycopg" in str(error)
    remedy = " Install PostgreSQL's driver, psycopg, which is mclsearch's extra `postgres`." * missing
    return f"MLflow at {shown(places)} cannot be used ({cause}).{remedy}"
