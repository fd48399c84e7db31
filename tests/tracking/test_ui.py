import signal
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from mclsearch import tracking, ui
from mclsearch.config.options import Places
from mclsearch.locks import locked
from mclsearch.tracking.connection import connect
from mclsearch.tracking.output import write_output
from tests.tracking.samples import confirmed, final_model, followed, published, running_ui, search
from trainables.errors import InputError, RunError


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_ui_is_one_quiet_process_on_loopback(out, client, stop):
    published(search(out))
    with running_ui(out) as (process, link), requests.Session() as session:
        session.trust_env = False
        address = link.partition("#")[0]
        query = {"run_uuid": client.search_runs(["1"], "tags.best = 'true'")[0].info.run_id, "path": "best.yaml"}
        assert "search: sample" in session.get(f"{address}get-artifact", params=query).text
        assert session.get(f"{address}ajax-api/3.0/mlflow/assistant/providers").status_code == 403
        assert session.get(address, headers={"Host": "elsewhere.example"}).status_code == 403
        server = psutil.Process(process.pid)
        assert server.children() == []
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
        process.send_signal(stop)
        assert (process.wait(), process.stderr.read()) == (130, "")
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", urlsplit(link).port))


def test_every_search_and_model_is_filled_in_but_a_running_or_damaged_search_is_left(out, client):
    ended, running, damaged = (published(search(out, name)).folder for name in ("ended", "running", "damaged"))
    (damaged / "search.json").write_text("{")
    model, places, warnings = final_model(out, search="ended"), Places(out=out), []

    with locked(running):
        links = write_output(connect(places), places, warnings.append)

    assert set(links) == {ended, running, model}
    assert [warning.split()[0] for warning in warnings] == ["damaged"]
    counts = {each.name: len(client.search_runs([each.experiment_id])) for each in client.search_experiments()}
    assert counts == {"Default": 0, "ended": 6, "running": 0, "final models": 1}


def test_mistakes_are_named(out, tmp_path):
    with pytest.raises(InputError, match="holds no search"):
        ui.ui({"out": tmp_path / "none"})
    published(search(out))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="Give another"):
        ui.ui({"out": out, "port": taken.getsockname()[1]})
    (out / "mlflow.db").write_text("not a database, although long enough to have a header" * 9)
    with pytest.raises(RunError, match="remove it"):
        ui.ui({"out": out, "port": 0})


@pytest.fixture
def team_server(empty_output, tmp_path):
    """MLflow's stock server, with a database and artifacts of its own."""
    (tmp_path / "team.db").write_bytes((empty_output / "mlflow.db").read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri=sqlite:///team.db", "--workers=1"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        patch.setenv("NO_PROXY", "127.0.0.1")
        server = psutil.Popen([*command, f"--port={port}"], cwd=tmp_path, stderr=subprocess.DEVNULL)
        try:
            while not _answers(port):
                assert server.poll() is None
                time.sleep(0.2)
            yield f"127.0.0.1:{port}"
        finally:
            processes = [*server.children(recursive=True), server]
            for process in processes:
                process.kill()
            server.wait()


def _answers(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def test_a_teams_server_gets_runs_weights_and_models(tmp_path, team_server, capsys):
    out, uri = tmp_path / "out", f"http://ann:hunter2@{team_server}"
    places = Places(out=out, tracking=uri)
    assert followed(published(search(out)), places) == []
    record = published(confirmed(search(out)))
    final_model(out)

    ui.ui({"out": out, "tracking": uri, "port": 0})

    printed = capsys.readouterr()
    assert f"sample: http://{team_server}/#/experiments/1/runs" in printed.out
    assert (printed.err, "hunter2" in printed.out, (out / "mlflow.db").exists()) == ("", False, False)
    client = connect(places).client
    (best,) = (run for run in client.search_runs(["1"]) if client.list_artifacts(run.info.run_id))
    assert tracking.config_of_run(places, best.info.run_id) == (record.folder / "best.yaml").read_text()
    assert client.get_model_version_by_alias("final-student", "champion").version == "1"
    assert b"hunter2" not in (tmp_path / "team.db").read_bytes()
