import re
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import settings

from mclsearch.config.keys import keys_of
from mclsearch.config.reading import read_arguments
from mclsearch.config.request import tune_request
from mclsearch.inputs import stocked_store
from mclsearch.search.space import Space
from mclsearch.source import read_source
from trainables.methods import settings_of

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
# A shell's background job ignores Ctrl-C, and so would the commands that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
COMPRESSIVE = {"epoch_steps": "0", "measurement": "3x3x1", "autoencoder.width": "0.06", "classifier.width": "0.06"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Skip what needs a GPU, and send tests that share a costly fixture to one process, first of all."""
    items.sort(key=lambda item: "searched" not in item.fixturenames)
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="there is no CUDA device"))
        if "trainables" not in item.nodeid:  # These come last, and go singly to whichever process is free.
            item.add_marker(pytest.mark.xdist_group("searched" if "searched" in item.fixturenames else item.path.stem))


def blobs(rows, shape, seed=0):
    """Three classes, each a noisy copy of its own smooth pattern."""
    generator = np.random.default_rng(seed)
    labels = np.arange(rows) % 3
    ramp = np.linspace(0, 1, shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    patterns = np.stack([np.broadcast_to(pattern, shape) for pattern in (ramp, 1 - ramp, 4 * ramp * (1 - ramp))])
    return (255 * (0.6 * patterns[labels] + 0.4 * generator.random((rows, *shape)))).astype(np.uint8), labels


@pytest.fixture(scope="session")
def save_blobs(tmp_path_factory):
    def save(shape=(12, 12, 1), change=lambda arrays: arrays):
        arrays = {}
        for seed, (split, rows) in enumerate({"train": 150, "val": 45, "test": 60}.items()):
            arrays[f"x_{split}"], arrays[f"y_{split}"] = blobs(rows, shape, seed)
        file = tmp_path_factory.mktemp("data") / "blobs.npz"
        np.savez(file, **change(arrays))
        return file

    return save


@pytest.fixture(scope="session")
def tiny(save_blobs):
    return save_blobs()


@pytest.fixture(scope="session")
def three_domains(tiny):
    return f"domains={tiny},{tiny}:invert,{tiny}:rotate"


@pytest.fixture
def prepare(tiny, tmp_path):
    """From command-line arguments to a Space and a store that holds its data. Later arguments overrule earlier."""

    def prepare(*arguments):
        given = {"data": str(tiny), "out": str(tmp_path / "out"), "epochs": "2", "space": str(empty)} | COMPRESSIVE
        for argument in arguments:
            given |= read_arguments([argument])
        if "domains" in given:
            given = {"dataset.size": "12x12"} | {name: value for name, value in given.items() if name != "data"}
        if "vae.width" in (keys := keys_of(settings_of(re.findall(r"[\w.:]+", given.get("method", "mclwp"))[-1]))):
            given = {"vae.width": "0.06", "vae.latent": "6"} | given
        if "measurement" not in keys:
            given = {name: value for name, value in given.items() if name not in COMPRESSIVE}
        request = tune_request(given)
        source = read_source(request.options)
        precision = "bfloat16" if request.options.precision == "bfloat16" else "float32"
        return Space(request, source.dataset, precision, request.options.reuse), stocked_store(request.options, source)

    (empty := tmp_path / "empty.yaml").write_text("format: 1\n")
    return prepare


@pytest.fixture(scope="session")
def cli():
    """Run a command as a user would, and check its exit status and that it shows no traceback."""

    def run(name, *arguments, status=0, cwd=None):
        command = [sys.executable, "-m", f"mclsearch.{name}", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
