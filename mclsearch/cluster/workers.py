"""The hardware that stages run on: how many at once, on what, and in which precision."""

import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib
import torch

from mclsearch.cluster.launcher import connected
from mclsearch.config.options import TrainingOptions
from mclsearch.search.scheduler import Scheduler
from trainables.errors import InputError
from trainables.stage import Precision
from trainables.store import Store


class Workers:
    def __init__(self, options: TrainingOptions, stack: ExitStack) -> None:
        self._options, self._stack = options, stack
        self._scratch: Path | None = None
        self._local = joblib.cpu_count(), torch.cuda.device_count()
        nodes: list[tuple[float, float]] = [self._local]
        if options.cluster:
            self._connect()
            import ray

            alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            nodes = [(node.get("CPU", 0), node.get("GPU", 0)) for node in alive]
        self.cpu = options.resources.cpu
        self.gpu = float(any(gpus for _, gpus in nodes)) if options.resources.gpu is None else options.resources.gpu
        fitting = sum(
            int(min(cpus // self.cpu, gpus * (1.0001 // self.gpu) if self.gpu else cpus)) for cpus, gpus in nodes
        )
        if not fitting:
            have = "; ".join(f"{cpus:g} CPUs and {gpus:g} GPUs" for cpus, gpus in sorted(set(nodes)))
            raise InputError(
                f"A stage asks for {self.cpu} CPUs and {self.gpu:g} GPUs, but there are only nodes with {have}. "
                "Lower resources.cpu or resources.gpu."
            )
        self.count = (options.parallel or fitting) if options.cluster else min(options.parallel or fitting, fitting)
        self.device = "cuda" if self.gpu else "cpu"

    @property
    def precision(self) -> Precision:
        if self._options.precision != "auto":
            return self._options.precision
        if self.gpu:
            gains = not torch.cuda.is_available() or torch.cuda.get_device_capability()[0] >= 8
        else:
            gains = torch.cpu._is_avx512_bf16_supported()
        return "bfloat16" if gains and self._options.recipe != "paper" else "float32"

    def __str__(self) -> str:
        place = "a Ray cluster" if self._options.cluster else f"{platform.system()} {platform.machine()}"
        each = f"{self.cpu} CPU{'s' * (self.cpu > 1)}" + (f" and {self.gpu:g} GPU" if self.gpu else "")
        return f"{self.count} worker{'s' * (self.count > 1)} with {each} each, on {place}"

    def run(self, scheduler: Scheduler, store: Store, tick: Callable[[], None]) -> None:
        """Train what the scheduler hands out. A private Ray starts only if there is something to train."""
        if not scheduler.is_over():
            scratch = self._connect()
            from mclsearch.cluster.executor import Executor

            Executor(scheduler, store, self.cpu, self.gpu, tick, private=not self._options.cluster).run(scratch)

    def release(self) -> None:
        """End a private Ray, or leave the cluster, once nothing more will be trained."""
        self._stack.close()
        self._scratch = None

    def _connect(self) -> Path:
        self._scratch = self._scratch or self._stack.enter_context(connected(self._options.cluster, *self._local))
        return self._scratch


@contextmanager
def workers_for(options: TrainingOptions) -> Iterator[Workers]:
    with ExitStack() as stack:
        yield Workers(options, stack)
