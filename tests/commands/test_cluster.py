"""Searches on a real Ray cluster, whose nodes see none of the driver's files."""

import json
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

import trainables
from tests.cluster import hosts as network
from tests.cluster.hosts import RAY, Hosts, finished, until

TOY = ("method=toy:METHOD", "sampler=grid", "confirm=0")


@contextmanager
def started(tiny, *head_options):
    if reason := network.obstacle():
        pytest.skip(reason)
    pytest.importorskip("moto")
    with Hosts(*head_options) as hosts:
        shutil.copy(tiny, hosts.driver / "data.npz")
        shutil.copy(Path(network.__file__).with_name("toy.py"), hosts.driver)
        yield hosts
    assert hosts.strays == 0


@pytest.fixture(scope="module")
def running(tiny):
    with started(tiny) as hosts:
        yield hosts


@pytest.fixture
def hosts(running):
    """A head with no CPUs, and no other node."""
    yield running
    for address in list(running.nodes):
        running.remove(address)


@pytest.mark.slow
def test_nodes_that_share_only_s3_and_come_and_go_give_the_results_of_one_machine(hosts, searched):
    keys = (*searched.arguments[1:], "data=data.npz", f"store={hosts.store('grid')}", "name=grid", "wait=2m")
    driver = hosts.tune(*keys)
    until(lambda: "{'CPU': 1.0} * 1 (PACK): 1+ pending placement groups" in hosts.run(*RAY, "status")[0])
    first = hosts.add()
    until(lambda: hosts.writers("grid") or driver.poll() is not None)
    second = hosts.add(wait=False)
    until(lambda: len(hosts.writers("grid")) >= 5 or driver.poll() is not None)
    hosts.remove(first)
    assert "Waiting up to 120 s" in finished(driver)[1].splitlines()[0]
    assert (hosts.writers("grid")[0], hosts.writers("grid")[-1]) == (first, second)

    stored = hosts.stored("grid")
    at_home = [json.loads(file.read_text()) for file in searched.out.glob("store/stages/*/*.json")]
    assert {each["key"]: each["digest"] for each in stored.values() if each} == {m["key"]: m["digest"] for m in at_home}
    assert not [path for path in stored if "checkpoint" in path]
    folder = hosts.driver / "mlruns/searches/grid"
    assert (folder / "candidates.csv").read_text() == (searched.folder / "candidates.csv").read_text()
    downloads = [line for line in hosts.log("s3").splitlines() if "GET" in line and "train_signals.npy" in line]
    assert sorted(line.split()[0] for line in downloads if not line.startswith(network.HEAD)) == [first, second]


@pytest.mark.slow
def test_one_message_names_the_nodes_with_other_code_or_without_the_store(hosts):
    edited = shutil.copytree(Path(trainables.__file__).parent, hosts.root / "edited" / "trainables")
    with (edited / "job.py").open("a") as file:
        print("CHECKPOINT_SECONDS = 1", file=file)
    other = hosts.add(wait=False, PYTHONPATH=f"{edited.parent}:{Path(trainables.__file__).parents[1]}")
    apart = hosts.add()
    until(lambda: "runtime started" in hosts.log(other))
    errors = finished(hosts.tune(*TOY, "toy.number=1,2", "data=data.npz", "precision=float32", "out=apart"), 1)[1]
    (message,) = errors.splitlines()
    assert f"({other}) has other code than the driver" in message
    assert f"({apart}) does not find the driver's files in the store. Give store=" in message
    assert not list(hosts.driver.glob("apart/store/stages/*"))


@pytest.mark.slow
def test_stages_share_a_gpu_by_measured_memory_and_get_more_of_it_when_they_run_out(hosts):
    hosts.add(cpus=2, gpus=1)
    diary = hosts.root / "diary"
    toy = ("toy.needed=0,0.5,2", "toy.measured=0.1", "toy.steps=2", "toy.seconds=1", f"toy.diary={diary}")
    keys = (*TOY, *toy, "data=data.npz", f"store={hosts.root / 'store'}", "name=gpu", "precision=float32")
    output, errors = finished(hosts.tune(*keys, "tracking=http://ann:hunter2@127.0.0.1:5000"))
    assert "torch cannot use" in errors
    steps = pd.read_json(diary, lines=True).groupby("needed")[["step", "share"]].agg(list)
    # The first is measured alone, and goes on from its checkpoint with a quarter.
    assert steps.step.tolist() == [[0, 1], [0, 0, 1], [0, 0, 0]]
    assert steps.share.tolist() == [[1, 0.25], [0.25, 0.5, 0.5], [0.25, 0.5, 1]]
    table = pd.read_csv(hosts.driver / "mlruns/searches/gpu/candidates.csv")
    assert list(table.state) == ["complete", "complete", "failed"]
    assert "Lower its batch" in table.error[2]

    # No MLflow listens there, which stopped nothing, and its password went nowhere.
    assert "MLflow at http://127.0.0.1:5000 cannot be used" in errors
    jobs = hosts.run(sys.executable, "-c", "import ray; ray.init('auto'); print(ray._private.state.jobs())")[0]
    assert "Entrypoint" in jobs
    assert "hunter2" not in output + errors + jobs
    assert not [file for file in hosts.root.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]


@pytest.mark.slow
def test_a_submitted_job_trains_on_its_cluster(tiny):
    pytest.importorskip("opencensus", reason="`ray job submit` needs ray[default]")
    with started(tiny, "--include-dashboard=true") as hosts:
        node, out = hosts.add(), hosts.root / "out"
        submit = (*RAY, "job", "submit", "--address=http://127.0.0.1:8265", "--working-dir=.", "--")
        keys = (*TOY, "toy.number=1,2", "data=data.npz", f"store={hosts.store('job')}", f"out={out}", "name=job")
        hosts.run(*submit, sys.executable, "-m", "mclsearch.tune", *keys)
        assert hosts.writers("job") == [node, node]
        assert list(pd.read_csv(out / "searches/job/candidates.csv").state) == ["complete"] * 2
