import json
import shutil
from types import SimpleNamespace

import pytest

SMALL = ("measurement=4x4x1", "epochs=4", "autoencoder.width=0.06", "classifier.width=0.06", "distil.batch=16")
SMALL += ("epoch_steps=0",)
GRID = ("teacher.capacity=choice(P,P*)", "distil.weight=choice(0,1)", "sampler=grid", "pruner=none", "confirm=2")


@pytest.fixture(scope="session")
def searched(cli, tiny, tmp_path_factory):
    """One finished search on real Ray, which tests read and must not change."""
    out = tmp_path_factory.mktemp("a folder é") / "out"
    arguments = (f"data={tiny}", *SMALL, *GRID)
    done = cli("tune", *arguments, f"out={out}", "name=grid")
    folder = out / "searches" / "grid"
    summary = json.loads((folder / "summary.json").read_text())
    return SimpleNamespace(arguments=arguments, out=out, folder=folder, done=done, summary=summary)


@pytest.fixture
def copied(searched, tmp_path):
    """A copy of that search's output folder, elsewhere."""

    return shutil.copytree(searched.out, tmp_path / "copy")
