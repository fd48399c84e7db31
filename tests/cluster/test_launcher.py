import socket
import subprocess
import sys
import tempfile

import pytest

from mclsearch.cluster.workers import workers_for
from mclsearch.config.options import Resources, TrainingOptions
from trainables.errors import InputError

# In a process of its own, since Ray reads some switches once, on import. Ray itself is never started.
SPY = """
import os, sys
from mclsearch.cluster.launcher import connected

def init(address, **options):
    import ray._private.ray_constants as constants
    from ray._common.usage import usage_lib
    usage_lib.get_cloud_from_metadata_requests = lambda: sys.exit("Ray would ask a metadata address")
    report = usage_lib.get_cluster_config_to_report(os.path.expanduser("~/ray_bootstrap_config.yaml"))
    print(address, report.cloud_provider, usage_lib.usage_stats_enabled(), constants.ENABLE_RAY_CLUSTER)
    print(options["include_dashboard"], os.environ["RAY_AUTH_MODE"], len(options["_temp_dir"]) < 38)

real_import = __builtins__.__import__
def spying_import(name, *rest, **named):
    module = real_import(name, *rest, **named)
    if name == "ray" and hasattr(module, "init"):
        module.init = init
    return module
__builtins__.__import__ = spying_import

before = dict(os.environ)
with connected(None, 2, 0) as scratch:
    print(os.environ["HOME"] == before["HOME"])
print(scratch.exists(), [name for name in ("HOME", "RAY_AUTH_TOKEN") if os.environ.get(name) != before.get(name)])
"""


def test_a_private_ray_is_handed_everything_that_keeps_it_on_loopback(tmp_path):
    (home := tmp_path / "home").mkdir()
    (long := tmp_path / ("long" * 20)).mkdir()
    environment = {"HOME": str(home), "TMPDIR": str(long), "RAY_ADDRESS": "127.0.0.1:1"}
    output = subprocess.check_output([sys.executable, "-c", SPY], env=environment, text=True, cwd=tempfile.gettempdir())
    assert output.splitlines() == ["local local False False", "False token True", "True", "False []"]
    assert not list(home.iterdir())


def test_a_request_that_no_node_can_meet_is_refused():
    with (
        pytest.raises(InputError, match="asks for 9999 CPUs"),
        workers_for(TrainingOptions(resources=Resources(cpu=9999))),
    ):
        pass


def test_the_paper_recipe_keeps_float32():
    with workers_for(TrainingOptions(recipe="paper")) as workers:
        assert workers.precision == "float32"


@pytest.mark.parametrize("address", ["127.0.0.1:{}", "ray://127.0.0.1:{}", "127.0.0.1"])
def test_an_address_that_is_no_ray_head_is_refused_with_the_remedy(address):
    with socket.socket() as closed, pytest.raises(InputError, match="HOST:PORT"):
        closed.bind(("127.0.0.1", 0))
        with workers_for(TrainingOptions(cluster=address.format(closed.getsockname()[1]))):
            pass


def test_a_job_may_not_write_its_results_where_ray_deletes_them(monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", '{"runtime_env": {"working_dir": "gcs://package.zip"}}')
    with pytest.raises(InputError, match="which Ray deletes"), workers_for(TrainingOptions()):
        pass
