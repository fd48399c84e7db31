"""What goes wrong on one machine. Killed drivers are in test_tune.py, and lost nodes in test_cluster.py."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from mclsearch.config.options import Places
from mclsearch.locks import locked
from mclsearch.tracking.connection import connect
from tests.cluster import hosts
from tests.cluster.hosts import finished, until
from tests.commands.test_tune import outcomes
from trainables.errors import InputError

TOY = ("method=toy:METHOD", "sampler=grid", "confirm=0")


def started(*arguments, before=()):
    command = [*before, sys.executable, "-m", "mclsearch.tune", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=Path(hosts.__file__).parent, **pipes)


@pytest.mark.slow
def test_searches_share_an_output_folder_and_a_killed_worker_repeats_only_what_follows_its_checkpoint(tiny, tmp_path):
    out, diary = tmp_path / "out", tmp_path / "diary"
    keys = (*TOY, f"data={tiny}", f"out={out}", "parallel=1")
    crashing = (*keys, "toy.number=choice(1)", "toy.steps=4", "toy.crash_every=2", f"toy.diary={diary}", "name=one")
    one, other = started(*crashing), started(*keys, "toy.number=1,2,3", "name=other")
    until(lambda: (out / "searches/one/study.log").exists() or one.poll() is not None)
    with pytest.raises(InputError, match="running already"), locked(out / "searches/one"):
        pass
    assert [finished(each)[1] for each in (one, other)] == ["", ""]
    assert list(pd.read_json(diary, lines=True).step) == [0, 1, 2, 2, 3]
    assert not list(out.glob("store/stages/*/checkpoint*"))
    client = connect(Places(out=out)).client
    assert sorted(len(client.search_runs([number])) for number in "12") == [1, 3]


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_same_command_ends_as_an_undisturbed_one(searched, tmp_path):
    if reason := hosts.obstacle():
        pytest.skip(reason)
    (disk := tmp_path / "disk").mkdir()
    # The disk has room for the data and a few stages. What it then holds is copied to one with room for all.
    script = 'mount -t tmpfs -o size=300k none "$0"; "$@"; status=$?; cp -r "$0" "$0.copy"; exit $status'
    keys = (*searched.arguments[:-1], "confirm=0", "name=grid")
    errors = finished(started(*keys, f"out={disk}", before=("unshare", "--mount", "sh", "-c", script, disk)), 1)[1]
    assert "No space left on device" in errors.splitlines()[-1]
    assert "the same command" in errors.splitlines()[-1]
    out = tmp_path / "disk.copy"
    kept = len(list(out.glob("store/stages/*/*.json")))
    finished(started(*keys, f"out={out}"))
    assert 0 < kept == 15 - json.loads((out / "searches/grid/summary.json").read_text())["stages"]["trained"]
    assert outcomes(out) == outcomes(searched.out)


@pytest.mark.slow
def test_a_worker_that_ray_kills_for_memory_counts_as_lost(tiny, tmp_path):
    # With a limit that any machine exceeds, Ray kills every worker.
    keys = (*TOY, "toy.number=choice(1)", "toy.seconds=60", f"data={tiny}", f"out={tmp_path}")
    errors = finished(started(*keys, before=("env", "RAY_memory_usage_threshold=0.001")), 1)[1]
    assert errors.splitlines()[-1].endswith("count kept losing its worker, which may be out of memory.")
