"""What each stage asks Ray for, and how many stages are offered to it at once. Ray does the placing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mclsearch.config.options import Compute
from trainables.report import Report

_SHARES = (1 / 8, 1 / 4, 1 / 2, 1.0)
"""Of a GPU. Halves leave no gap that another share could not fill."""
_MARGIN = 1.5
"""A share holds this many times the memory that was measured."""


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    id: str = ""
    name: str = ""


class Placement:
    """Unless the user sets the share, stages have a GPU each until one is measured, and then what the largest needs."""

    def __init__(self, options: Compute, nodes: Sequence[Node], on_cluster: bool) -> None:
        self.nodes, self.cpu, self.on_cluster = nodes, options.resources.cpu, on_cluster
        self._parallel, given = options.parallel, options.resources.gpu
        self.gpu = float(any(node.gpus for node in nodes)) if given is None else given
        self.is_measured = given is None and self.gpu > 0
        """Whether the share follows measured memory."""
        self._peak: float | None = None
        self._least: dict[str, float] = {}

    @property
    def usable(self) -> list[Node]:
        return [node for node in self.nodes if self._room(node, self.gpu)]

    @property
    def workers(self) -> int:
        return max(1, self._workers(self.gpu))

    @property
    def offered(self) -> int:
        """A cluster is offered more than fits: waiting stages are the demand that its autoscaler sees."""
        # Until a stage is measured, one that waits would ask for a whole GPU, and be passed over by those that share.
        if not self.on_cluster or (self.is_measured and self._peak is None):
            return self.workers
        return self._parallel or self.workers + max(1, self.workers // 4)

    @property
    def shortfall(self) -> str:
        """What was asked, and what exists."""
        kinds = Counter((node.cpus, node.gpus) for node in self.nodes)
        have = "; ".join(f"{count} with {cpus:g} CPUs and {gpus:g} GPUs" for (cpus, gpus), count in kinds.items())
        return f"A stage asks for {self.cpu} CPUs and {self.gpu:g} GPUs, and no node has that. The nodes: {have}."

    def threads_for(self, chains: int) -> int:
        """The CPUs that each of so many chains of stages could have on this machine."""
        return self.cpu if self.gpu or self.on_cluster else max(self.cpu, self.cpu * self.workers // chains)

    def share(self, key: str) -> float:
        return max(self.gpu, self._least.get(key, 0))

    def must_move(self, key: str, held: float, report: Report) -> bool:
        """Take in a report from a stage that holds this share, and say whether it should start again with another."""
        if report.failure == "memory" and 0 < held < 1:
            # The next share that leaves room for at most half as many.
            self._least[key] = min(1.0, 2 * held)
            return True
        if report.failure or not self.is_measured:
            return False
        self._peak = max(self._peak or 0, report.gpu_memory)
        self.gpu = next((share for share in _SHARES if share >= _MARGIN * self._peak), 1.0)
        return not report.manifest and self._workers(self.share(key)) > self._workers(held)

    def _workers(self, gpu: float) -> int:
        room = sum(self._room(node, gpu) for node in self.nodes)
        return min(room, self._parallel or room)

    def _room(self, node: Node, gpu: float) -> int:
        return int(min(node.cpus // self.cpu, node.gpus * (1.0001 // gpu) if gpu else node.cpus))
