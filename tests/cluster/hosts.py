"""A Ray cluster and an S3 server on a network of namespaces, which has no route to anywhere else.

The head, the S3 server and the commands share one namespace. Every other node has a network, processes and a temporary
folder of its own, and sees the driver's folder as empty.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

HEAD = "10.77.0.1"
ADDRESS = f"{HEAD}:6379"
RAY = [sys.executable, "-m", "ray.scripts.scripts"]
# With its switch for clusters on, each of Ray's processes looks for a route to a public address to learn its own. So
# the switch stays off, and only `ray start` is told otherwise, along with its address.
_START = """
import sys
from ray._private import ray_constants, services
from ray.scripts.scripts import main
address = sys.argv.pop(1)
ray_constants.ENABLE_RAY_CLUSTER, services.get_node_ip_address = True, lambda *_: address
main()
"""
_MANIFESTS = """
import json, sys
from pyarrow import fs
files, root = fs.FileSystem.from_uri(sys.argv[1])
listed = [each.path for each in files.get_file_info(fs.FileSelector(root + "/stages", recursive=True)) if each.is_file]
read = lambda path: json.loads(files.open_input_stream(path).read()) if path.endswith(".json") else None
print(json.dumps({path: read(path) for path in listed}))
"""


def obstacle():
    """Why there can be no such network here, if there cannot."""
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        return "needs iproute2 and util-linux"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "needs the right to make namespaces"
    return None


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def descendants(process):
    with suppress(psutil.Error):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def workers_under(process):
    """The Ray workers that hold a stage."""
    found = []
    for each in descendants(process):
        with suppress(psutil.Error, IndexError):
            if each.cmdline()[0].startswith("ray::StageTrainable"):
                found.append(each)
    return found


def stop(process):
    """Kill a process and all below it, with no warning, as a power cut would."""
    below = descendants(process)
    for each in (process, *below):
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


def no_route_packets(process):
    names, counts = Path(f"/proc/{process.pid}/net/snmp").read_text().splitlines()[:2]
    return int(counts.split()[names.split().index("OutNoRoutes")])


class Hosts:
    def __init__(self, *head_options, **variables):
        self._head_options = head_options
        self.root = Path(tempfile.mkdtemp(prefix="net", dir="/tmp"))
        self.driver, self._ray = self.root / "driver", self.root / "ray"
        for folder in (self.driver, self._ray):
            folder.mkdir()
        (self.root / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        (self.root / "nsswitch.conf").write_text("hosts: files\npasswd: files\ngroup: files\n")
        self._no_dns = f"mount --bind {self.root}/nsswitch.conf /etc/nsswitch.conf"
        self.environment = os.environ | {
            "HOME": str(self.root),
            "RAY_TMPDIR": str(self._ray),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            # Ray would take a minute to give a silent node up.
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_timeout_ms": "2000",
            "RAY_health_check_failure_threshold": "3",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            **variables,
        }
        self.nodes, self._started, self._count, self.strays = {}, [], 1, 0

    def __enter__(self):
        try:
            self._hub = self._spawn(["unshare", "--net", "sleep", "inf"], "hub")
            until(lambda: psutil.Process(self._hub.pid).name() == "sleep")
            self._ip(self._hub, "link set lo up", "link add hub type bridge", f"addr add {HEAD}/24 dev hub")
            self._ip(self._hub, "link set hub up")
            self._spawn(self.inside(sys.executable, "-m", "moto.server", "-H", HEAD, "-p", "9000"), "s3")
            options = self._head_options or ("--include-dashboard=false",)
            start = self._ray_start(HEAD, "--head", "--port=6379", "--num-cpus=0", *options)
            self.head = self._spawn(self.inside(*start), "head")
            until(lambda: "Running on" in self.log("s3"))
            self._await(self.head, "head")
            bucket = f"import urllib.request as r; r.urlopen(r.Request('http://{HEAD}:9000/bucket', method='PUT'))"
            self.run(sys.executable, "-c", bucket)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for address in list(self.nodes):
            self.remove(address)
        self.strays += no_route_packets(self._hub)
        for process in reversed(self._started):
            stop(process)
        shutil.rmtree(self.root, ignore_errors=True)

    def store(self, name):
        return f"s3://bucket/{name}?endpoint_override={HEAD}:9000&scheme=http&region=us-east-1"

    def add(self, cpus=1, gpus=0, wait=True, **variables):
        """Start a node, and return its address."""
        self._count += 1
        address, link = f"10.77.0.{self._count}", f"node{self._count}"
        start = self._ray_start(address, f"--address={ADDRESS}", f"--num-cpus={cpus}", f"--num-gpus={gpus}")
        hiding = "".join(f"mount -t tmpfs none {folder}; " for folder in (self.driver, self._ray))
        script = f"set -e; {hiding} {self._no_dns}; hostname {link}; read wired; exec {shlex.join(start)}"
        alone = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        node = self.nodes[address] = self._spawn([*alone, "sh", "-c", script], address, variables)
        until(lambda: descendants(node))
        self._ip(self._hub, f"link add {link} type veth peer name eth0 netns {node.pid}")
        self._ip(self._hub, f"link set {link} master hub up")
        self._ip(node, "link set lo up", f"addr add {address}/24 dev eth0", "link set eth0 up")
        node.stdin.write(b"\n")
        node.stdin.flush()
        if wait:
            self._await(node, address)
        return address

    def remove(self, address):
        """The node falls silent: its cable goes first, so that it cannot even close its connections."""
        node = self.nodes.pop(address)
        self.strays += no_route_packets(node)
        self._ip(self._hub, f"link set node{address.rpartition('.')[2]} down")
        stop(node)

    def inside(self, *command):
        script = ["unshare", "--mount", "sh", "-c", f'{self._no_dns} && exec "$@"', "sh"]
        return ["nsenter", f"--net=/proc/{self._hub.pid}/ns/net", *script, *map(str, command)]

    def start(self, *command, cwd=None):
        """Start a command on the head, in the driver's folder."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(self.inside(*command), env=self.environment, cwd=cwd or self.driver, **pipes)
        self._started.append(process)
        return process

    def run(self, *command, status=0):
        return finished(self.start(*command), status)

    def tune(self, *arguments, cwd=None):
        return self.start(sys.executable, "-m", "mclsearch.tune", f"cluster={ADDRESS}", *arguments, cwd=cwd)

    def log(self, name):
        return (self.root / f"{name}.log").read_text(errors="replace")

    def writers(self, name):
        """The address that each of a store's manifests came from, in order."""
        return re.findall(rf"^(\S+) .*PUT /bucket/{name}/stages/\S+\.json", self.log("s3"), re.MULTILINE)

    def stored(self, name):
        """The files of a store's stages, with the content of those that are manifests."""
        return json.loads(self.run(sys.executable, "-c", _MANIFESTS, self.store(name))[0])

    def _ray_start(self, address, *options):
        usual = ("--block", "--disable-usage-stats", f"--node-ip-address={address}", "--object-store-memory=80000000")
        return [sys.executable, "-c", _START, address, "start", *usual, *options]

    def _await(self, process, name):
        until(lambda: "runtime started" in self.log(name) or process.poll() is not None)
        assert process.poll() is None, self.log(name)

    def _spawn(self, command, name, variables=()):
        environment = self.environment | {"PYTHONUNBUFFERED": "1"} | dict(variables)
        with (self.root / f"{name}.log").open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            self._started.append(subprocess.Popen(command, env=environment, cwd="/", **pipes))
        return self._started[-1]

    def _ip(self, process, *lines):
        command = ["nsenter", f"--net=/proc/{process.pid}/ns/net", "ip", "-batch", "-"]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)


def finished(process, status=0):
    """What a command wrote to its output and to its errors, once it has ended with this status and no traceback."""
    output, errors = process.communicate(timeout=300)
    assert process.returncode == status, output + errors
    assert "Traceback" not in errors, errors
    return output, errors
