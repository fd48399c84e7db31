import subprocess
import sys

import pytest

from mclsearch import tracking
from mclsearch.config.options import Places
from mclsearch.tracking.connection import connect
from mclsearch.tracking.models import registered_name
from tests.tracking.samples import final_model, followed, published, search


def model_runs(client):
    return client.search_runs([client.get_experiment_by_name("final models").experiment_id])


def test_a_final_model_is_one_run_that_links_back_to_its_search(out, client):
    followed(published(search(out)))
    places, folder = Places(out=out), final_model(out)
    for _ in range(2):
        tracking.log_model(places, folder, pytest.fail)

    (run,) = model_runs(client)
    assert (run.info.run_name, run.info.status) == ("final", "FINISHED")
    assert run.data.metrics["test_accuracy"] == run.data.metrics["noise_20dB"] == 0.85
    search_id = client.get_experiment_by_name("sample").experiment_id
    assert f"[sample](#/experiments/{search_id}/runs" in run.data.tags["mlflow.note.content"]
    assert "sensing.npz" in [each.path for each in client.list_artifacts(run.info.run_id)]
    assert (len(run.outputs.model_outputs), len(client.search_model_versions())) == (1, 1)
    assert tracking.config_of_run(places, run.info.run_id) == "recipe: quick\n"


def test_the_alias_moves_to_a_model_trained_anew(out, client):
    for weight in (1.0, 2.0):
        tracking.log_model(Places(out=out), final_model(out, search=None, weight=weight), pytest.fail)
    assert int(client.get_model_version_by_alias("final-student", "champion").version) == 2


@pytest.mark.parametrize("step", ["log_model_artifacts", "finalize_logged_model", "set_registered_model_alias"])
def test_a_half_logged_model_is_mended(out, client, monkeypatch, step):
    folder, warnings = final_model(out), []
    with monkeypatch.context() as patch:
        patch.setattr(type(client), step, lambda *arguments, **keys: 1 / 0)
        tracking.log_model(Places(out=out), folder, warnings.append)
    tracking.log_model(Places(out=out), folder, warnings.append)

    assert len(warnings) == 1
    (logged,) = client.search_logged_models([model_runs(client)[0].info.experiment_id])
    assert logged.status == "READY"
    assert int(client.get_model_version_by_alias("final-student", "champion").version) == 1


def test_a_registered_model_loads_without_mclsearch_after_the_folder_moves(out, tmp_path):
    tracking.log_model(Places(out=out), final_model(out, name="a@b =1"), pytest.fail)
    uri = connect(Places(out=out.rename(tmp_path / "moved"))).client.tracking_uri
    script = """
import sys
sys.modules["mclsearch"] = sys.modules["trainables"] = None
import mlflow, numpy, torch
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model(sys.argv[2])
assert model.metadata.signature.inputs.inputs[0].shape == (-1, 2, 2)
print([model.predict(numpy.ones((size, 2, 2), "float32")).sum().item() for size in (1, 5)])
print(mlflow.pytorch.load_model(sys.argv[2])(torch.ones(3, 2, 2)).sum().item())
"""
    command = [sys.executable, "-c", script, uri, f"models:/{registered_name('a@b =1', 'student')}@champion"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).splitlines() == ["[8.0, 40.0]", "24.0"]
