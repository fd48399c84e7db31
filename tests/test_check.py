import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

IMAGES = np.random.default_rng(0).integers(0, 256, (24, 8, 8, 3), np.uint8)
LABELS = np.arange(24) % 2


@pytest.fixture
def check(tmp_path):
    def run(*arguments, **environment):
        command = [sys.executable, "-m", "mclsearch.check", f"out={tmp_path / 'out'}", *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)

    return run


def save_folders(root, names):
    for row, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / names[label] / f"{row}.png")


def value(result, label):
    (found,) = re.findall(rf"^{label}: (.*)$", result.stdout, re.MULTILINE)
    return found


def test_folders_and_arrays_are_described_with_one_fingerprint(check, tmp_path):
    save_folders(tmp_path / "photos", ["cat", "dog"])
    (tmp_path / "photos/cat/notes.txt").touch()
    np.savez(tmp_path / "photos.npz", x_train=IMAGES, y_train=LABELS)
    result = check(f"data={tmp_path / 'photos'}")
    assert (result.returncode, result.stderr, result.stdout.count("fingerprint:")) == (0, "", 1)
    assert value(result, "splits") == "train 16, validation 4, test 4, unlabelled 0"
    assert value(result, "shape").startswith("8x8x3")
    assert re.search(r"8 +2 +2  dog", result.stdout)
    assert "notes.txt" in value(result, "note")
    assert Image.open(value(result, "contact sheet")).format == "PNG"
    assert re.fullmatch("[0-9a-f]{32}", value(result, "fingerprint"))
    assert value(check(f"data={tmp_path / 'photos.npz'}"), "fingerprint") == value(result, "fingerprint")


def test_the_fingerprint_covers_the_test_split_and_leaks_are_shown(check, tmp_path):
    results = []
    for test in (IMAGES[20:], IMAGES[:4]):
        np.savez(tmp_path / "a.npz", x_train=IMAGES[:20], y_train=np.arange(20) / 4, x_test=test, y_test=np.ones(4))
        results.append(check(f"data={tmp_path / 'a.npz'}", "dataset.size=[4,6]"))
    assert value(results[0], "shape").startswith("4x6x3")
    assert value(results[0], "leaks") == "none"
    assert "leak: The test split shares" in results[1].stdout
    assert len({value(result, "fingerprint") for result in results}) == 2
    assert len({value(result, "hash without the test split") for result in results}) == 1


def test_an_output_folder_among_the_classes_does_not_become_one(check, tmp_path):
    save_folders(tmp_path, ["cat", "dog"])
    assert [value(check(f"data={tmp_path}"), "classes") for _ in range(2)] == ["2", "2"]


def test_class_names_are_printed_as_text(check, tmp_path):
    save_folders(tmp_path / "photos", ["[bold]<b>=1+1", "café\x1b[31m"])
    output = check(f"data={tmp_path / 'photos'}", PYTHONIOENCODING="ascii").stdout
    assert "  [bold]<b>=1+1\n" in output
    assert "  caf\\xe9\\x1b[31m\n" in output


@pytest.mark.parametrize(
    ("argument", "message"),
    [("data=absent", "absent does not exist"), ("dataset.test=15", "below 0.5"), ("dataset.sise=8", "dataset.size")],
)
def test_bad_input_exits_with_status_two_and_no_traceback(check, argument, message):
    result = check(argument)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
