"""A team's PostgreSQL, for real, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from mclsearch import tracking
from mclsearch.config.options import Places
from mclsearch.tracking import database, follower
from mclsearch.tracking.connection import connect
from tests.cluster.hosts import until
from tests.tracking.samples import final_model, followed, published, search

psycopg = pytest.importorskip("psycopg")


@pytest.fixture(scope="module")
def server():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        pytest.skip("needs PostgreSQL's server")
    programs, user = Path(found[0]).parent, "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        (Path(folder) / "password").write_text("hunter2")
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            subprocess.run(
                [programs / program, *arguments], cwd=folder, user=user, stdout=subprocess.DEVNULL, check=True
            )

        def start():
            run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''")

        def stop():
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

        def dump():
            return subprocess.check_output([programs / "pg_dump", uri], text=True)

        run("initdb", "data", "--no-sync", "-E", "UTF8", "-U", "ann", "--pwfile=password", "--auth=scram-sha-256")
        uri = f"postgresql://ann:hunter2@127.0.0.1:{port}/postgres"
        start()
        yield SimpleNamespace(uri=uri, start=start, stop=stop, dump=dump)
        stop()


def statuses(places, name):
    client = connect(places).client
    experiment = client.get_experiment_by_name(name)
    return sorted(run.info.status for run in client.search_runs([experiment.experiment_id])) if experiment else []


SETTLED = ["FAILED", *["FINISHED"] * 4, "KILLED"]


def test_it_gets_runs_and_models_and_nothing_holds_the_password(server, tmp_path):
    places = Places(out=tmp_path, tracking=server.uri)
    assert followed(published(search(tmp_path)), places) == []
    tracking.log_model(places, final_model(tmp_path), pytest.fail)
    assert statuses(places, "sample") == SETTLED
    assert connect(places).client.get_model_version_by_alias("final-student", "champion")
    assert "student_accuracy" in (dump := server.dump())
    assert "hunter2" not in dump
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]


def test_runs_are_filled_in_when_it_comes_back_during_a_search(server, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "_RETRY_SECONDS", 0.2)
    places, warned = Places(out=tmp_path, tracking=server.uri), threading.Event()
    connect(places)
    server.stop()
    with tracking.Follower(places, lambda message: warned.set()) as following:
        following.update(search(tmp_path, "outage"))
        assert warned.wait(60)
        server.start()
        until(lambda: statuses(places, "outage") == SETTLED)


def test_a_locked_table_holds_nothing_up_and_is_filled_in_later(server, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_PATIENCE", 1)
    places, record = Places(out=tmp_path, tracking=f"{server.uri}?application_name=locked"), search(tmp_path, "locked")
    connect(places)
    with psycopg.connect(server.uri, options="-c idle_in_transaction_session_timeout=30s") as holder:
        holder.execute("LOCK TABLE metrics")
        (warning,) = followed(record, places)
    assert "hunter2" not in warning
    assert followed(record, places) == []
    assert statuses(places, "locked") == SETTLED
