"""A cluster's nodes, and each one's proof that it has the driver's code and reaches its store."""

import importlib
import os
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray.exceptions import GetTimeoutError, RayError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mclsearch.cluster.placement import Node, Placement
from mclsearch.terminal import warn
from trainables import gpu
from trainables.code import code_digest
from trainables.errors import InputError, RunError
from trainables.stage import Stage
from trainables.store import Store

_PATIENCE = 600
"""Seconds for a node to answer. It may first have to install a job's packages."""
_LOOK_SECONDS = 2
_FORWARDED = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")
"""Tune hands these from the driver to its workers, so a node is checked with them."""
_SAME_CODE = "Install the driver's versions of mclsearch, torch and whatever your own code imports on every node."
_SAME_STORE = "Give store= a folder that every node has at the same path, or s3://bucket/prefix with its credentials."


@dataclass(frozen=True)
class _Expected:
    torch: str
    code: dict[tuple[str, ...], str]
    store: str
    fingerprint: str


class Preflight:
    """Checks each node that could get a stage, once, also those that join later."""

    def __init__(self, placement: Placement, store: Store, stages: Iterable[Stage]) -> None:
        self._placement, self._store = placement, store
        stages = list(stages)
        code = {stage.modules: stage.code for stage in stages}
        code[("trainables.trainable",)] = code_digest(("trainables.trainable",))
        self._expected = _Expected(_torch_release(), code, store.location, stages[0].setup.data.fingerprint)
        self._seen: set[str] = set()
        self._asked: dict[Any, tuple[Node, str]] = {}
        self._looked = float("-inf")

    def look(self) -> None:
        """Follow the nodes as they come and go, without holding the driver up. Call it often."""
        if time.monotonic() - self._looked >= _LOOK_SECONDS:
            self._ask()
            self._judge(ray.wait(list(self._asked), num_returns=len(self._asked), timeout=0)[0] if self._asked else [])

    def finish(self) -> None:
        """Wait until every node has answered."""
        self._ask()
        self._judge(list(self._asked))

    def _ask(self) -> None:
        placement, self._looked = self._placement, time.monotonic()
        had_room, placement.nodes = bool(placement.usable), alive_nodes()
        if had_room and not placement.usable:
            warn(f"{placement.shortfall} Waiting for one to join.")
        for node in placement.usable:
            if node.id not in self._seen:
                self._seen.add(node.id)
                token = uuid.uuid4().hex
                self._asked[_run_on(node, _inspect, self._expected, token)] = node, token

    def _judge(self, answers: Sequence[Any]) -> None:
        problems = defaultdict(list)
        for answer in answers:
            node, token = self._asked.pop(answer)
            try:
                problem, has_cuda = _result(answer)
            except RunError as error:
                problem, has_cuda = str(error), True
            except RayError:  # It has left, or its worker was killed. If it is still there it is asked again.
                self._seen.remove(node.id)
                continue
            if not problem and not self._store.take_mark(token):
                problem = f"has a store of its own at the store's path. {_SAME_STORE}"
            if problem:
                problems[problem].append(node.name)
            elif self._placement.gpu and not has_cuda:
                warn(f"Node {node.name} offers GPUs that its torch cannot use, so it trains on its CPUs.")
        if problems:
            raise RunError(" ".join(f"Node {_named(names)} {problem}" for problem, names in problems.items()))


def alive_nodes() -> list[Node]:
    return [
        Node(
            cpus=node["Resources"].get("CPU", 0),
            gpus=node["Resources"].get("GPU", 0),
            id=node["NodeID"],
            name=f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})",
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def await_node(placement: Placement, seconds: float) -> None:
    """Ask for room for one stage, which an autoscaler answers with a node."""
    group = ray.util.placement_group([{"CPU": placement.cpu, "GPU": placement.gpu}])
    try:
        group.wait(seconds)
    finally:
        ray.util.remove_placement_group(group)


def all_gain_by_bfloat16(placement: Placement) -> bool:
    """The nodes decide: the driver may sit on a small head."""
    asked = {node: _run_on(node, gpu.gains_by_bfloat16, placement.gpu > 0) for node in placement.usable}
    gains = []
    for node, answer in asked.items():
        try:
            with suppress(RayError):  # A node that has left has no say.
                gains.append(_result(answer))
        except RunError as error:
            raise RunError(f"Node {node.name} {error}") from None
    if not gains:
        raise RunError("The cluster's nodes left while they were asked about their hardware. Run the command again.")
    return all(gains)


def _run_on(node: Node, function: Callable[..., object], *arguments: object) -> Any:
    variables = {name: os.environ[name] for name in _FORWARDED if name in os.environ}
    # It claims no resources, so that a busy node answers too. Ray would hide the GPUs from such a task.
    variables["RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"] = "1"
    there = NodeAffinitySchedulingStrategy(node.id, soft=False)
    task = ray.remote(num_cpus=0, max_retries=1, runtime_env={"env_vars": variables})(function)
    return task.options(scheduling_strategy=there).remote(*arguments)


def _result(answer: Any) -> Any:
    try:
        return ray.get(answer, timeout=_PATIENCE)
    except GetTimeoutError:
        raise RunError(f"has not answered for {_PATIENCE} s. Restart Ray on it, or remove it.") from None
    except (RayTaskError, RuntimeEnvSetupError) as error:
        cause = str(getattr(error, "cause", None) or error).strip().splitlines()[-1]
        raise RunError(f"cannot load the code ({cause}). {_SAME_CODE}") from None


def _inspect(expected: _Expected, token: str) -> tuple[str, bool]:
    """Runs on a node. Returns what is wrong with it, if anything, and whether torch finds a GPU."""
    return _code_problem(expected) or _store_problem(expected, token), torch.cuda.is_available()


def _code_problem(expected: _Expected) -> str:
    if _torch_release() != expected.torch:
        return f"has torch {_torch_release()}, and the driver {expected.torch}. {_SAME_CODE}"
    for modules, digest in expected.code.items():
        for module in modules:
            importlib.import_module(module)
        if code_digest(modules) != digest:
            return f"has other code than the driver for {', '.join(modules)}. {_SAME_CODE}"
    return ""


def _store_problem(expected: _Expected, token: str) -> str:
    try:
        store = Store(expected.store)
        if not store.listing(f"data/{expected.fingerprint}"):
            return f"does not find the driver's files in the store. {_SAME_STORE}"
        store.leave_mark(token)
    except (InputError, RunError) as error:
        return f"cannot use the store ({error.__cause__ or error}). {_SAME_STORE}"
    return ""


def _torch_release() -> str:
    """Without the build, since a head without GPUs may well have the CPU's."""
    return str(torch.__version__).partition("+")[0]


def _named(names: list[str]) -> str:
    return names[0] + (f", like {len(names) - 1} more," if len(names) > 1 else "")
