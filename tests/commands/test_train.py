"""From a finished search to a deployed model."""

import io
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from mclsearch import api
from mclsearch.cleaning import plan
from mclsearch.config.options import Places
from mclsearch.files import as_text
from mclsearch.final.config import train_request
from mclsearch.locks import locked
from trainables.errors import InputError

WITHOUT_MCLSEARCH = """
import json, sys
sys.modules["mclsearch"] = sys.modules["trainables"] = None
import numpy as np, torch

about, phi = json.load(open("sensing.json")), np.load("sensing.npz")
student, backend = (torch.export.load(f"{name}.pt2").module() for name in ("student", "backend"))
for rows in (1, 2, 60):
    signals = (np.load(sys.argv[1])["x_test"][:rows].astype("float32") - about["offset"]) * about["scale"]
    measured = np.einsum("nhwc,ah,bw,dc->nabd", signals, *(phi[name] for name in phi.files))
    np.testing.assert_allclose(backend(torch.tensor(measured)), student(torch.tensor(signals)), rtol=1e-4, atol=1e-4)
np.save(sys.argv[2], measured)
"""


@pytest.fixture(scope="module")
def final(cli, searched, tmp_path_factory):
    out = shutil.copytree(searched.out, tmp_path_factory.mktemp("final") / "out")
    done = cli("train", f"config={out / 'searches/grid/best.yaml'}", "seeds=2", "name=final")
    folder = out / "models" / "final"
    return SimpleNamespace(out=out, folder=folder, done=done, metrics=json.loads((folder / "metrics.json").read_text()))


def test_final_training_reports_test_scores_on_fresh_seeds(final, searched):
    metrics = final.metrics
    assert not {0, *searched.summary["verdict"]["seeds"]} & set(metrics["seeds"])
    assert metrics["test"]["score"] == pytest.approx(np.mean(metrics["test"]["scores"]))
    assert metrics["exported_seed"] == metrics["seeds"][np.argmax(metrics["validation"]["scores"])]
    assert len(metrics["teacher_test"]["scores"]) == 2
    assert {"quantised_4_bits", "noise_10_db", "knn_5", "knn_20"} <= metrics["figures"].keys()
    student, backend = metrics["networks"]["student"], metrics["networks"]["backend"]
    assert student["parameters"] - backend["parameters"] == 4 * 12 + 4 * 12 + 1
    assert student["multiply_adds"] - backend["multiply_adds"] == 12 * 12 * 4 + 12 * 4 * 4 + 4 * 4
    assert final.done.stderr == ""


def test_the_searchs_own_seed_reproduces_its_score_from_the_store(searched, copied, capsys):
    model = api.train("config=grid", seed=0, seeds=1, out=copied)
    assert model.metrics.validation.score == searched.summary["best"]["score"]
    assert "Trained 0 stages" in capsys.readouterr().out


def test_another_recipe_really_scales_up(searched):
    config = str(searched.folder / "best.yaml")
    request = train_request({"config": config, "recipe": "paper", "epochs": None})
    assert (request.settings({}).teacher.epochs, request.settings({}).classifier.strided) == (160, False)
    assert request.settings({}).distil.weight == searched.summary["best"]["params"]["distil.weight"]


def test_a_models_own_config_gives_its_seeds_again(final):
    options = train_request({"config": str(final.folder / "config.yaml")}).options
    assert list(range(options.seed, options.seed + options.seeds)) == final.metrics["seeds"]


def test_a_model_is_not_overwritten_by_another(cli, final):
    assert "is taken" in cli("train", "config=grid", "seeds=1", "name=final", f"out={final.out}", status=2).stderr


def test_numpy_and_torch_alone_run_the_export_and_predict_agrees(cli, final, tiny, tmp_path):
    arrays, measured = np.load(tiny), tmp_path / "measured.npy"
    subprocess.run([sys.executable, "-c", WITHOUT_MCLSEARCH, tiny, measured], cwd=final.folder, check=True)
    np.save(tmp_path / "signals.npy", arrays["x_test"])
    done = cli("predict", f"model={final.folder}", f"input={tmp_path / 'signals.npy'}")
    table = pd.read_csv(io.StringIO(done.stdout))
    exported = final.metrics["seeds"].index(final.metrics["exported_seed"])
    assert (table.prediction == arrays["y_test"]).mean() == pytest.approx(final.metrics["test"]["scores"][exported])

    np.savetxt(tmp_path / "flat.csv", np.load(measured).reshape(60, -1), delimiter=",")
    for given in (measured, tmp_path / "flat.csv", np.load(measured), arrays["x_test"][..., 0] / 255):
        again = api.Model(final.folder).predict(given)
        np.testing.assert_allclose(again.probability, table.probability, atol=1e-3)


@pytest.mark.parametrize(
    ("given", "kind", "message"),
    [
        (np.zeros((3, 15)), "measurements", "one measurement is 4x4x1"),
        (np.zeros((3, 15)), "auto", "kind=measurements"),
        (np.full((3, 4, 4), np.nan), "auto", "NaN"),
        (np.full((3, 12, 12), 1e5), "auto", "same units"),
    ],
)
def test_input_that_does_not_fit_is_refused(final, given, kind, message):
    with pytest.raises(InputError, match=message):
        api.Model(final.folder).predict(given, kind)


def test_text_cannot_become_a_spreadsheet_formula():
    assert list(map(as_text, ["=1+1", "@a", "-x", "a@b", "<b>", "-1", -1])) == [
        "'=1+1",
        "'@a",
        "'-x",
        "a@b",
        "<b>",
        "-1",
        -1,
    ]


def test_the_api_gives_the_candidates_and_the_best_pair(searched, tiny):
    search, arrays = api.open_search(out=searched.out), np.load(tiny)
    assert len(search.candidates) == 4
    assert search.best == searched.summary["best"]["params"]
    for name, score in (("student", "score"), ("teacher", "teacher_score")):
        predicted = search.load_pair()[name](torch.tensor(arrays["x_val"]) / 255).argmax(1).numpy()
        expected = searched.summary["best"]["metrics"][score]
        assert (predicted == arrays["y_val"]).mean() == pytest.approx(expected, abs=0.05)  # Searched in bfloat16.


@pytest.mark.slow
def test_a_notebook_searches_a_torch_dataset_with_its_own_network(tiny, tmp_path):
    (tmp_path / "dense.py").write_text(
        "import math\nfrom torch import nn\n"
        "def build(shape, outputs):\n    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), outputs))\n"
    )
    script = f"""
import numpy as np, torch
from mclsearch import api
arrays = np.load({str(tiny)!r})
data = torch.utils.data.TensorDataset(torch.tensor(arrays["x_train"]).movedim(3, 1), torch.tensor(arrays["y_train"]))
keys = dict(data=data, quiet=True)
search = api.tune("method=mcl", "measurement=2x2x1,4x4x1", classifier={{"network": "dense:build"}}, confirm=0, **keys)
model = api.train(config=search, seeds=1, **keys)
print(len(search.candidates), model.metrics.test.score > 0.8, model.metrics.networks["backend"].parameters < 600)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "2 True True\n"


def test_clean_shows_first_then_frees_only_what_no_winner_or_model_needs(cli, searched, final, tmp_path):
    out = shutil.copytree(final.out, tmp_path / "out")

    def outputs():
        return {file.parent.name for file in out.glob("store/stages/*/*.safetensors")}

    before = outputs()
    assert "would free" in cli("clean", f"out={out}").stdout
    with locked(out / "searches" / "grid"):
        assert "Nothing is freed" in cli("clean", f"out={out}", "dry_run=false").stdout
    assert outputs() == before
    cli("clean", f"out={out}", "dry_run=false")
    assert len(before - outputs()) == 5 + 3  # The other teacher's stages, and the three losing students.
    assert set(final.metrics["stages"]) <= outputs()
    assert api.tune(*searched.arguments, out=out, name="grid", quiet=True).record.header.invocation.trained == 0


def test_clean_respects_every_output_folder_that_shares_the_store(searched, copied, tmp_path):
    other = tmp_path / "other"
    api.tune(*searched.arguments[:-1], confirm=0, out=other, store=copied / "store", quiet=True)
    (other / "searches" / ".DS_Store").touch()
    from_other = plan(Places(out=other, store=copied / "store")).files.values()
    confirmation = {stage.key for stage in api.open_search(out=copied).record.header.verdict.stages}
    assert not confirmation & {file.path.split("/")[-2] for files in from_other for file in files}
    shutil.rmtree(copied / "searches")
    going = {file.path.split("/")[-2] for files in plan(Places(out=copied)).files.values() for file in files}
    assert going
    assert not going & {stage.key for stage in api.open_search(out=other).record.best.stages}
    other.rename(tmp_path / "unmounted")
    with pytest.raises(InputError, match="cannot be seen"):
        plan(Places(out=copied))


def test_clean_leaves_the_users_own_files_in_a_store_and_refuses_a_newer_store(copied):
    for name in ("data/photos/cat.npy", "stages/act one/checkpoint", f"data/{'0' * 32}/notes.partial"):
        (own := copied / "store" / name).parent.mkdir()
        own.touch()
    going = [file.path for files in plan(Places(out=copied)).files.values() for file in files]
    assert going
    assert all(path.endswith(".safetensors") for path in going)
    (copied / "store/mclsearch-store.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer"):
        plan(Places(out=copied))


def test_a_journal_is_never_adopted_by_another_search_and_its_loss_drops_the_verdict(searched, copied):
    folder = copied / "searches" / "grid"
    (folder / "search.json").rename(copied / "aside")
    with pytest.raises(InputError, match="scores of another search"):
        api.tune(*searched.arguments, seed=1, out=copied, name="grid", quiet=True)
    (copied / "aside").rename(folder / "search.json")
    (folder / "study.log").unlink()
    assert api.open_search(out=copied).record.best is None


def test_a_wrong_tracking_uri_is_refused_before_training(copied):
    with pytest.raises(InputError, match="tracking is not"):
        api.train(config="grid", out=copied, tracking="mlruns", quiet=True)
    assert not (copied / "models").exists()
