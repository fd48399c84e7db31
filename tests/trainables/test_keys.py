import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import trainables
from mclsearch.config.keys import keys_of
from trainables import code
from trainables.compressive.settings import CompressiveSettings
from trainables.errors import InputError

STUDENT = {"sensing", "synthesis", "predictions", "distil"}
AFTER = {
    "classifier": {"classifier", "teacher"} | STUDENT,
    "autoencoder": {"autoencoder", "teacher"} | STUDENT,
    "teacher": {"teacher"} | STUDENT,
    "self_label": {"teacher"} | STUDENT,
    "sensing": {"sensing", "synthesis", "distil"},
    "synthesis": {"synthesis", "distil"},
    "distil": {"distil"},
    "finetune": set(),
}
EVERY = AFTER["classifier"] | AFTER["autoencoder"]
SPECIAL = {
    "method": ("mclwp", AFTER["autoencoder"]),
    "epochs": (5, EVERY),
    "shift": (0.2, EVERY),
    "epoch_steps": (8, EVERY),
    "cuda_graphs": (False, EVERY),
    "measurement": ("2x2x1", AFTER["autoencoder"]),
    "labelled_fraction": (0.7, AFTER["classifier"]),
    "regression_loss": ("absolute", set()),
    "classifier.network": ("own_network:build", AFTER["classifier"]),
    "teacher.capacity": ("Pstar", AFTER["autoencoder"]),
    "teacher.width": (2, AFTER["autoencoder"]),
    "teacher.epochs": (5, set()),  # T takes its place.
    "sensing.transfer": (False, {"synthesis", "distil"}),
    "synthesis.transfer": (False, {"distil"}),
    "distil.epochs": (5, {"predictions", "distil"}),
    "distil.untaught_start": ("random", set()),
}
NETWORK = '''
from torch import nn
from own_blocks import hidden

def build(shape, outputs):
    """A small network."""
    return nn.Sequential(nn.Flatten(), nn.Linear(shape[0] * shape[1] * shape[2], hidden), nn.Linear(hidden, outputs))
'''


@pytest.fixture
def own_network(tmp_path, monkeypatch):
    (tmp_path / "own_network.py").write_text(NETWORK)
    (tmp_path / "own_blocks.py").write_text("hidden = 8\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in ("own_network", "own_blocks"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("name", keys_of(CompressiveSettings))
def test_a_setting_retrains_exactly_the_stages_that_depend_on_it(prepare, own_network, name):
    space, _ = prepare("method=mclwp_s", "labelled_fraction=0.5")
    default = keys_of(CompressiveSettings)[name].default
    if name in SPECIAL:
        value, expected = SPECIAL[name]
    else:
        other = {bool: lambda: not default, int: lambda: default + 7, float: lambda: default / 2 + 0.01}
        value, expected = other.get(type(default), lambda: "steps")(), AFTER[name.partition(".")[0]]
    before, after = space.stage({}).lineage, space.stage({name: value}).lineage
    assert {stage.kind for key, stage in after.items() if key not in before} == expected


def test_seed_precision_data_and_torch_change_every_key(prepare, save_blobs, monkeypatch):
    before = prepare()[0].stage({}).lineage.keys()
    other = save_blobs(change=lambda arrays: arrays | {"x_train": 255 - arrays["x_train"]})
    for change in ("seed=1", "precision=bfloat16", f"data={other}"):
        assert not before & prepare(change)[0].stage({}).lineage.keys()
    monkeypatch.setattr("torch.__version__", "0.0")
    assert not before & prepare()[0].stage({}).lineage.keys()


def test_spelling_path_and_test_split_change_no_key(prepare, save_blobs):
    other = save_blobs(change=lambda arrays: arrays | {"x_test": 255 - arrays["x_test"]})
    first = prepare("distil.weight=1", "teacher.capacity=Pstar")[0].stage({})
    second = prepare("distil.weight=1.0", "teacher.capacity=P*", "measurement=3×3", f"data={other}")[0].stage({})
    assert first.key == second.key


@pytest.mark.parametrize(
    ("file", "old", "new", "retrained"),
    [
        ("own_network.py", "nn.Flatten(),", "nn.Flatten(), nn.Tanh(),", AFTER["classifier"]),
        ("own_blocks.py", "8", "16", AFTER["classifier"]),
        ("own_network.py", '"""A small network."""', "# Reworded.\n", set()),
    ],
)
def test_editing_ones_own_network_retrains_what_uses_it(prepare, own_network, file, old, new, retrained):
    before = prepare("classifier.network=own_network:build")[0].stage({}).lineage
    (own_network / file).write_text((own_network / file).read_text().replace(old, new))
    after = prepare("classifier.network=own_network:build")[0].stage({}).lineage
    assert {stage.kind for key, stage in after.items() if key not in before} == retrained


def test_a_long_lived_process_builds_the_edited_network(prepare, own_network):
    def hidden():
        return prepare("classifier.network=own_network:build", "method=uncompressed")[0].stage({}).network.bare()[1]

    assert hidden().out_features == 8
    (own_network / "own_blocks.py").write_text("hidden = 16\n")
    assert hidden().out_features == 16


def test_editing_the_shipped_networks_or_the_loop_retrains(tmp_path):
    shutil.copytree(Path(trainables.__file__).parent, tmp_path / "trainables")
    script = "from trainables.code import code_digest; print(code_digest(('trainables.compressive.teacher',)))"

    def digest_after(file, old, new):
        text = (tmp_path / "trainables" / file).read_text()
        assert old in text
        (tmp_path / "trainables" / file).write_text(text.replace(old, new))
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip()

    original = code.code_digest(("trainables.compressive.teacher",))
    assert digest_after("compressive/networks.py", "The paper's networks", "Reworded") == original
    edited = digest_after("compressive/networks.py", "nn.Dropout(0.2)", "nn.Dropout(0.3)")
    assert len({original, edited, digest_after("loop.py", "_WARM_UP = 0.2", "_WARM_UP = 0.3")}) == 3


@pytest.mark.parametrize(
    ("path", "message"), [("nowhere:build", "Cannot import"), ("torch.nn:Identity", "does not fit")]
)
def test_a_network_that_cannot_work_is_refused_up_front(prepare, path, message):
    with pytest.raises(InputError, match=message):
        prepare(f"classifier.network={path}")[0].checked()
