"""The search as users run it, on real Ray, Optuna and MLflow."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml

from mclsearch import api
from mclsearch.cleaning import plan
from mclsearch.config.options import Places

KEYS = ["teacher.capacity", "distil.weight"]


def summary(out, name="grid"):
    return json.loads((out / "searches" / name / "summary.json").read_text())


def outcomes(out, name="grid"):
    """Each candidate's score and the digest of its weights."""
    record = api.open_search(name, out).record
    manifests = {file.parent.name: json.loads(file.read_text()) for file in out.glob("store/stages/*/*.json")}
    return {c.label: (c.score, manifests[c.stages[-1].key]["digest"]) for c in record.candidates}


def test_a_search_trains_each_stage_once_and_writes_its_files(searched):
    table = pd.read_csv(searched.folder / "candidates.csv")
    assert list(table.state) == ["complete"] * 4
    best = table[table.best].iloc[0]
    assert searched.summary["best"]["score"] == pytest.approx(best.score)
    assert searched.summary["best"]["params"] == best[KEYS].to_dict()
    stored = list(searched.out.glob("store/stages/*"))
    # One classifier and two teachers' five stages per seed; four candidates, then three finalists on two seeds.
    assert searched.summary["stages"]["trained"] == len(stored) == 3 * 11 + 4 + 2 * 3
    assert searched.summary["stages"]["reused"] == 7 * (4 + 2 * 3) - len(stored)
    assert all(len(list(folder.iterdir())) == 2 for folder in stored)

    config = yaml.safe_load((searched.folder / "best.yaml").read_text())
    assert (config["recipe"], config["distil"]) == ("quick", {"batch": 16, "weight": best["distil.weight"]})
    assert yaml.safe_load((searched.folder / "resolved.yaml").read_text())["sensing"]["rate"] == 0.01
    assert (searched.folder / "report.html").stat().st_size


def test_the_terminal_shows_only_our_lines_and_ends_with_the_next_commands(searched):
    text = searched.done.stdout
    assert searched.done.stderr == ""
    assert "\x1b" not in text
    assert "Trainable" not in text
    marks = ["Provisional", "Confirming", "Leaderboard", searched.summary["conclusion"], "Sharing", "mclsearch.train"]
    assert [text.index(mark) for mark in marks] == sorted(text.index(mark) for mark in marks)


def test_the_same_command_trains_nothing_even_after_a_move_and_a_change_of_test_split(
    cli, searched, copied, save_blobs
):
    # An object array cannot be read without unpickling, so this search would fail if it touched the test split.
    unreadable = save_blobs(change=lambda arrays: arrays | {"x_test": np.array([{}] * 60, dtype=object)})
    cli("tune", f"data={unreadable}", *searched.arguments[1:], f"out={copied}", "name=grid")
    assert summary(copied)["stages"]["trained"] == 0
    assert summary(copied)["verdict"] == searched.summary["verdict"]
    assert "x_test" in cli("train", "config=grid", f"out={copied}", status=2).stderr


def test_reuse_false_gives_bit_identical_scores_and_weights(cli, searched, tmp_path):
    cli("tune", *searched.arguments[:-1], "confirm=0", "reuse=false", "parallel=1", f"out={tmp_path}", "name=grid")
    assert summary(tmp_path)["stages"] == {"trained": 4 * 7, "reused": 0}
    assert outcomes(tmp_path) == outcomes(searched.out)


def test_an_invocation_that_is_cut_short_keeps_the_verdict(searched, copied):
    record = api.tune(*searched.arguments, out=copied, name="grid", timeout=0.001, quiet=True).record
    assert "timeout" in record.header.invocation.note
    assert summary(copied)["verdict"] == searched.summary["verdict"]


def test_a_clashing_name_is_refused_with_the_difference(cli, searched):
    done = cli("tune", *searched.arguments, "distil.rate=0.5", f"out={searched.out}", "name=grid", status=2)
    assert "distil.rate was 0.01 and is now 0.5" in done.stderr


@pytest.mark.parametrize("argument", ["measurement=99x2x1", "distill.weight=1", "data=missing.npz"])
def test_bad_input_ends_with_status_2_and_no_search(cli, tmp_path, argument):
    assert cli("tune", argument, f"out={tmp_path}", status=2).stderr.startswith("error: ")
    assert not (tmp_path / "searches").exists()


def test_a_diverging_candidate_fails_alone_and_a_damaged_stage_is_retrained(cli, searched, copied):
    damaged = list(copied.glob("store/stages/synthesis-*/*.safetensors"))
    for file in damaged:
        file.write_bytes(file.read_bytes()[:100])
    fixed = [argument for argument in searched.arguments if "choice" not in argument and "confirm" not in argument]
    cli("tune", *fixed, "distil.rate=choice(1e30,0.01)", "confirm=0", f"out={copied}", "name=rates")
    table = pd.read_csv(copied / "searches/rates/candidates.csv")
    assert list(table.state) == ["failed", "complete"]
    assert table.score[1] == pytest.approx(outcomes(searched.out)["P λ1"][0])
    assert summary(copied, "rates")["stages"]["trained"] == 1
    assert summary(copied, "rates")["best"]["params"] == {"distil.rate": 0.01}


@pytest.mark.slow
def test_when_all_fail_the_status_is_1_with_the_cause(cli, tiny, tmp_path):
    done = cli("tune", f"data={tiny}", "classifier.rate=1e30", "epochs=1", "candidates=2", f"out={tmp_path}", status=1)
    assert "classifier diverged" in done.stderr


def test_a_search_that_is_killed_again_and_again_ends_as_an_undisturbed_one(cli, searched, tmp_path):
    arguments = (*searched.arguments, f"out={tmp_path}", "name=grid")

    def stored():
        return len(list(tmp_path.glob("store/stages/*/*.json")))

    for ending, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        before = stored()
        with subprocess.Popen([sys.executable, "-m", "mclsearch.tune", *arguments], stderr=subprocess.PIPE) as driver:
            while stored() < before + 3:
                assert driver.poll() is None
                time.sleep(0.02)
            children = psutil.Process(driver.pid).children(recursive=True)
            lines = (child.as_dict(["cmdline"])["cmdline"] or [] for child in psutil.Process(driver.pid).children())
            (scratch,) = (Path(line[-2]) for line in lines if "janitor" in " ".join(line))
            driver.send_signal(ending)
            assert b"Traceback" not in driver.communicate()[1]
        assert driver.returncode == status
        assert set(plan(Places(out=tmp_path)).files) <= {"half-written files"}
        assert psutil.wait_procs(children, timeout=20)[1] == []
        assert not scratch.exists()
    cli("tune", *arguments, cwd=tmp_path)
    assert outcomes(tmp_path) == outcomes(searched.out)
    assert summary(tmp_path)["verdict"] == searched.summary["verdict"]


def test_a_dry_run_counts_what_is_stored_and_stores_nothing(cli, searched, tmp_path):
    fresh = api.dry_run(*searched.arguments, out=tmp_path / "out")
    assert sum(kind.to_train for kind in fresh.kinds) == searched.summary["stages"]["trained"]
    assert fresh.size == pytest.approx(sum(f.stat().st_size for f in searched.out.glob("store/*/*/*")), rel=0.3)
    assert not list(tmp_path.iterdir())

    before = sorted(searched.out.rglob("*"))
    wider = [argument.replace("choice(0,1)", "choice(0,1,3)") for argument in searched.arguments[:-1]]
    lines = cli("tune", *wider, "confirm=0", f"out={searched.out}", "dry_run=true").stdout.splitlines()
    rows = {line.split()[0]: line.split()[1:3] for line in lines if line.strip()}
    assert (rows["teacher"], rows["distil"]) == (["2", "0"], ["4", "2"])
    assert sorted(searched.out.rglob("*")) == before


def test_a_dry_run_of_self_labelling(tmp_path):
    keys = ("method=mclwp_s", "self_label.round_epochs=1", "self_label.confidence=0.1", "labelled_fraction=0.2")
    found = api.dry_run(*keys, "distil.weight=0,1", "epochs=1", "confirm=0", "autoencoder.width=0.06", out=tmp_path)
    assert [kind.to_train for kind in found.kinds] == [1, 1, 1, 1, 1, 1, 2]


def test_the_example_method_is_searched_with_no_change_to_the_package(cli, tiny, tmp_path):
    ranges = ("teacher.hidden=choice(8,32)", "student.temperature=choice(1,2,4)")
    keys = ("method=temperature:METHOD", f"data={tiny}", "confirm=0", f"out={tmp_path}", "name=own")
    cli("tune", *ranges, *keys, cwd=Path(__file__).parents[2] / "examples")
    found = summary(tmp_path, "own")
    assert found["stages"]["trained"] == 2 + 6
    assert found["best"]["score"] > 0.9
