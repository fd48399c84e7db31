"""The hardware that stages run on: how many at once, on what, and in which precision."""

import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import joblib
import torch

from mclsearch.cluster.launcher import connected, submitted_to
from mclsearch.cluster.placement import Node, Placement
from mclsearch.config.options import TrainingOptions
from mclsearch.search.scheduler import Scheduler
from mclsearch.terminal import warn
from trainables import code, gpu
from trainables.errors import InputError
from trainables.stage import Precision
from trainables.store import Store


class Workers:
    """The modules that use Ray are imported after it is connected, since it reads its switches on import."""

    def __init__(self, options: TrainingOptions, stack: ExitStack) -> None:
        self._options, self._stack = options, stack
        self._address = options.cluster or submitted_to(options.folder)
        self._scratch: Path | None = None
        self._local = joblib.cpu_count(), torch.cuda.device_count()
        self._placement = self._on_cluster() if self._address else Placement(options, [Node(*self._local)], False)
        if not self._placement.usable:
            waiting = " If the cluster adds nodes on demand, give it time: wait=15m." if self._address else ""
            raise InputError(f"{self._placement.shortfall} Lower resources.cpu or resources.gpu.{waiting}")
        self.device = "cuda" if self._placement.gpu else "cpu"

    @property
    def count(self) -> int:
        """It changes while stages run, with the nodes and with the share of a GPU."""
        return self._placement.workers

    @cached_property
    def precision(self) -> Precision:
        if self._options.precision != "auto":
            return self._options.precision
        return "bfloat16" if self._options.recipe != "paper" and self._gains_by_bfloat16() else "float32"

    def __str__(self) -> str:
        cpu, share, measured = self._placement.cpu, self._placement.gpu, self._placement.is_measured
        place = "a Ray cluster" if self._address else f"{platform.system()} {platform.machine()}"
        each = f"{cpu} CPU{'s' * (cpu > 1)}" + (f" and {share:g} GPU" if share else "")
        sharing = "; GPUs are shared by measured memory" * measured
        return f"{self.count} worker{'s' * (self.count > 1)} with {each} each, on {place}{sharing}"

    def advice(self, chains: int) -> list[str]:
        """Threads are not added unasked, since their number changes the rounding, and so the result."""
        threads = self._placement.threads_for(chains)
        return [f"  note: cores will be idle; resources.cpu={threads} uses them"] * (threads > self._placement.cpu)

    def run(self, scheduler: Scheduler, store: Store, tick: Callable[[], None]) -> None:
        """Train what the scheduler hands out. A private Ray starts only if there is something to train."""
        if scheduler.is_over():
            return
        if files := code.user_files() if self._address else {}:
            self.release()  # Ray takes files only when a driver joins, and they were not known then.
        scratch = self._connect(files)
        from mclsearch.cluster.executor import Executor
        from mclsearch.cluster.preflight import Preflight

        preflight = Preflight(self._placement, store, scheduler.missing.values()) if self._address else None
        Executor(scheduler, store, self._placement, preflight, tick).run(scratch)

    def release(self) -> None:
        """End a private Ray, or leave the cluster, once nothing more will be trained."""
        self._stack.close()
        self._scratch = None

    def _connect(self, files: dict[str, Path] | None = None) -> Path:
        self._scratch = self._scratch or self._stack.enter_context(connected(self._address, *self._local, files))
        return self._scratch

    def _on_cluster(self) -> Placement:
        self._connect()
        from mclsearch.cluster.preflight import alive_nodes, await_node

        placement, wait = Placement(self._options, alive_nodes(), True), self._options.wait
        if wait and not placement.usable:
            warn(f"{placement.shortfall} Waiting up to {wait:g} s for one to join.")
            await_node(placement, wait)
            return Placement(self._options, alive_nodes(), True)
        return placement

    def _gains_by_bfloat16(self) -> bool:
        if not self._address:
            return gpu.gains_by_bfloat16(self._placement.gpu > 0)
        from mclsearch.cluster.preflight import all_gain_by_bfloat16

        return all_gain_by_bfloat16(self._placement)


@contextmanager
def workers_for(options: TrainingOptions) -> Iterator[Workers]:
    with ExitStack() as stack:
        yield Workers(options, stack)
