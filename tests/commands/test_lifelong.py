"""A lifelong and a joint search, from tune to predict."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from mclsearch import api
from mclsearch.files import config_text
from mclsearch.final.config import train_request
from mclsearch.inputs import own_config
from mclsearch.search.record import Candidate, Header, Record
from mclsearch.search.space import Space
from trainables.errors import InputError

SMALL = ("epochs=2", "vae.width=0.06", "vae.latent=6", "confirm=1")


@pytest.mark.slow
def test_lifelong(cli, tiny, three_domains, tmp_path):
    keys = ("space=lifelong", "lifelong.eta=0.001", three_domains, "dataset.size=12", *SMALL, f"out={tmp_path}")
    assert api.dry_run(*keys).candidates >= 2
    assert "Thresholds that decide alike" in cli("tune", *keys, "name=life").stdout
    folder = tmp_path / "searches" / "life"
    summary, best = (
        json.loads((folder / "summary.json").read_text()),
        yaml.safe_load((folder / "best.yaml").read_text()),
    )
    for measure in ("elbo", "cosine"):
        rows = [row for row in summary["thresholds"] if row["params"] == {"lifelong.similarity": measure}]
        assert (rows[0]["low"], rows[0]["experts"], rows[-1]["high"], rows[-1]["experts"]) == (0, 3, None, 1)
    won = [row["value"] for row in summary["thresholds"] if row["candidate"] == summary["best"]["number"]]
    assert best["lifelong"]["threshold"] in won
    page = (folder / "report.html").read_text()
    for title in ("Similarity by elbo", "Expansion", "Reconstructions", "Samples of each expert", "Latent interp"):
        assert f"<h2>{title}" in page

    cli("clean", f"out={tmp_path}", "dry_run=false")
    again = api.tune(*keys, "name=life", quiet=True)
    assert again.record.header.invocation.trained == 0
    assert len(again.record.intervals) == len(summary["thresholds"])
    assert again.load_pair().keys() == {"student", "teacher"}

    model = api.train(config=again, seed=0, seeds=1, quiet=True)
    assert model.metrics.validation.score == summary["best"]["score"]
    assert model.metrics.networks.keys() >= {"student", "teacher", "encoder", "decoder", "expert_1"}
    images = np.load(tiny)["x_test"]
    np.save(tmp_path / "new.npy", images)
    asked = (f"model={model.folder}", f"input={tmp_path / 'new.npy'}", f"reconstructions={tmp_path / 'rebuilt'}")
    table = pd.read_csv(io.StringIO(cli("predict", *asked).stdout))
    assert list(table.columns) == ["input", "sl", *(f"z_{number}" for number in range(1, 7))]
    assert table["sl"].mean() == pytest.approx(model.metrics.figures["sl_1"].score, rel=1e-4)
    assert np.array_equal(Image.open(tmp_path / "rebuilt" / "000007.png"), model.reconstruct(images)[7, ..., 0])
    assert "nothing is overwritten" in cli("predict", *asked, status=2).stderr


@pytest.mark.slow
def test_joint(tiny, three_domains, tmp_path):
    small = ("autoencoder.width=0.06", "classifier.width=0.06", "pool=60", "self_label.round_epochs=1", "candidates=3")
    keys = (
        "space=joint",
        three_domains,
        "dataset.size=12",
        *SMALL[:3],
        "epoch_steps=0",
        "confirm=0",
        *small,
        f"out={tmp_path}",
    )
    assert api.dry_run(*keys).seconds > 0
    search = api.tune(*keys, quiet=True)
    assert 1 <= search.record.best.metrics["experts"] <= 3
    assert "<h2>Samples of each expert" in (search.record.folder / "report.html").read_text()

    model = api.train(config=search, seed=0, seeds=1, quiet=True)
    assert model.metrics.validation.score == search.record.best.score
    each = [model.metrics.figures[f"domain_{number}"].score for number in (1, 2, 3)]
    assert model.metrics.test.score == pytest.approx(np.mean(each))
    arrays = np.load(tiny)
    right = model.predict(arrays["x_test"])["prediction"].astype(int) == arrays["y_test"]
    assert right.mean() == pytest.approx(each[0])
    with pytest.raises(InputError, match="cannot reconstruct"):
        model.reconstruct(arrays["x_test"])


def test_a_narrower_winner_of_a_joint_search_trains_again_as_it_was_searched(prepare, three_domains, tmp_path):
    space, _ = prepare("method=choice(joint,mclwp)", three_domains, "pool=60")
    header = Header(
        definition=space.checked(), metric=space.metric, config=own_config(space.request), store=None, versions={}
    )
    winner = Candidate(number=0, params={"method": "mclwp"}, label="")
    (file := tmp_path / "best.yaml").write_text(config_text(Record(tmp_path, header, (winner,)).config(winner)))
    again = Space(train_request({"config": str(file), "seed": 0}), space.data, "float32")
    assert again.stage({}).key == space.stage(space.first | winner.params).key
