"""A network as a .pt2 file that torch alone can load, with its size and cost."""

import copy
import statistics
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from mclsearch.final.record import Exported
from trainables.errors import RunError
from trainables.loop import size

_TIMED_CALLS = 30


def export(network: nn.Module, input_shape: tuple[int, ...], file: Path) -> Exported:
    network = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    for weight in network.parameters():
        weight.data = weight.data.contiguous()
    try:
        # An example batch of 1 would be baked into the graph.
        program = torch.export.export(
            network, (torch.zeros(2, *input_shape),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)
        )
    except Exception as error:  # A user's network may do anything, and torch has many kinds of error for it.
        raise RunError(f"torch.export cannot trace {file.stem}: {str(error).partition(chr(10))[0]}") from error
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It would hand this machine's paths to whoever gets the model.
    torch.export.save(program, file)

    one = torch.zeros(1, *input_shape)
    with FlopCounterMode(display=False) as counter:
        output = network(one)
    return Exported(
        input_shape=input_shape,
        output_shape=tuple(output.shape[1:]),
        parameters=size(network),
        multiply_adds=counter.get_total_flops() // 2,
        latency_ms=_latency(network, one),
    )


def _latency(network: nn.Module, one: torch.Tensor) -> float:
    threads, times = torch.get_num_threads(), []
    torch.set_num_threads(1)
    for _ in range(_TIMED_CALLS):
        started = time.perf_counter()
        network(one)
        times.append(time.perf_counter() - started)
    torch.set_num_threads(threads)
    return 1000 * statistics.median(times)
