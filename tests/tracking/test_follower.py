import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from mclsearch import tracking
from mclsearch.config.options import Places
from mclsearch.terminal import command
from mclsearch.tracking import database
from mclsearch.tracking.connection import connect, shown
from mclsearch.tracking.searches import SearchView
from tests.tracking.samples import followed, plain_environment, published, search
from trainables.errors import InputError, RunError


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def stalled(monkeypatch):
    """Makes each write during a search wait for ``go``."""
    writing, go, seen = threading.Event(), threading.Event(), []

    def follow(self, record):
        seen.append(record)
        writing.set()
        go.wait(60)

    monkeypatch.setattr(SearchView, "follow", follow)
    yield writing, go, seen
    go.set()


def test_updates_do_not_wait_and_only_the_latest_is_written(out, stalled):
    writing, go, seen = stalled
    records = [search(out) for _ in range(4)]
    with tracking.Follower(Places(out=out), pytest.fail) as follower:
        follower.update(records[0])
        assert writing.wait(60)
        for record in records[1:]:
            follower.update(record)
        go.set()
    assert list(map(id, seen)) == [id(records[0]), id(records[-1])]


def test_an_interruption_does_not_wait_for_the_writer(out, stalled):
    writing, _, _ = stalled
    with pytest.raises(KeyboardInterrupt), tracking.Follower(Places(out=out), pytest.fail) as follower:
        follower.update(search(out))
        assert writing.wait(60)
        raise KeyboardInterrupt
    assert "mlflow" in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("scheme", ["http", "postgresql"])
def test_a_server_that_is_down_costs_one_warning_without_credentials(out, closed_port, scheme, capfd):
    places, warned, warnings = (
        Places(out=out, tracking=f"{scheme}://ann:hunter2@127.0.0.1:{closed_port}/db"),
        threading.Event(),
        [],
    )
    with tracking.Follower(places, lambda message: (warnings.append(message), warned.set())) as follower:
        follower.update(search(out))
        assert warned.wait(60)
        follower.finish(search(out))
    (warning,) = warnings
    assert f"{scheme}://127.0.0.1:{closed_port}/db" in warning
    assert "hunter2" not in warning
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("uri", ["x://ann:sec/r@et@host/db", "x://host/db?password=secret", "x://host/db?key=s@ecret"])
def test_no_form_of_credentials_is_shown(uri):
    assert shown(Places(tracking=uri)) in ("x://host/db", "x://…")
    assert "ecret" not in command("ui", Places(tracking=uri))


@pytest.mark.parametrize("uri", ["localhost:5000", "./runs", "file:///runs"])
def test_what_is_no_tracking_uri_is_refused(uri):
    with pytest.raises(InputError, match="http://host:5000"):
        tracking.Follower(Places(tracking=uri), pytest.fail)


def test_a_locked_database_is_filled_in_by_the_next_command(out, client, monkeypatch):
    monkeypatch.setattr(database, "_PATIENCE", 0.1)
    with closing(sqlite3.connect(out / "mlflow.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        (warning,) = followed(search(out))
    assert "locked" in warning
    assert followed(search(out)) == []
    assert len(client.search_runs(["1"])) == 6


def test_two_commands_create_and_share_one_database_in_silence(tmp_path):
    out = tmp_path / "out"
    for name in ("one", "two"):
        published(search(out, name))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", "mclsearch.report", "out=out"]
    processes = [
        subprocess.Popen([*command, f"name={name}"], cwd=tmp_path, env=plain_environment(), **pipes)
        for name in ("one", "two")
    ]
    for process in processes:
        output, errors = process.communicate()
        assert (process.returncode, errors, len(output.splitlines())) == (0, "", 2)
    client = connect(Places(out=out)).client
    assert [len(client.search_runs([number])) for number in "12"] == [6, 6]
    assert list(tmp_path.iterdir()) == [out]


def test_importing_is_light_and_outside_contact_is_off_before_mlflow_loads():
    script = """
import os, sys
import mclsearch.report, mclsearch.reporting, mclsearch.tracking, mclsearch.ui
assert not {"mlflow", "torch", "plotly", "optuna"} & sys.modules.keys()
mclsearch.tracking.connection.configure()
assert "mlflow" not in sys.modules
print(os.environ["MLFLOW_DISABLE_TELEMETRY"], repr(os.environ["MLFLOW_MODEL_CATALOG_URI"]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], env=plain_environment(), text=True) == "true ''\n"


def test_a_database_of_another_release_is_not_migrated(out, tmp_path):
    with closing(sqlite3.connect(tmp_path / "team.db")) as team:
        team.executescript("CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('old')")
        with pytest.raises(RunError, match="another release"):
            connect(Places(out=out, tracking=f"sqlite:///{tmp_path / 'team.db'}"))
        assert team.execute("SELECT name FROM sqlite_master").fetchall() == [("alembic_version",)]
