"""A method whose stages train nothing, and stand for what is hard to come by: GPU memory, crashes and long epochs."""

import json
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

import trainables.gpu
import trainables.job
from trainables.frozen import Frozen
from trainables.method import Method
from trainables.settings import Settings
from trainables.stage import Output, Stage


class Toy(Frozen):
    number: int = 0
    hundreds: int = 0
    steps: int = 1
    seconds: float = 0
    """Of each step."""
    measured: float = 0
    """The share of a GPU's memory that it claims to use."""
    needed: float = 0
    """It runs out of memory on a smaller share of a GPU."""
    crash_every: int = 0
    """Its worker is killed the first time that it reaches each multiple of this step."""
    diary: str = ""
    """A file that gets a line for each step."""


class ToySettings(Settings):
    toy: Toy = Toy()


@dataclass(frozen=True)
class Count(Stage):
    kind = "count"
    toy: Toy

    def train(self, job):
        import ray

        toy, share = self.toy, ray.get_runtime_context().get_assigned_resources().get("GPU", 0)
        trainables.gpu.used_share = lambda: toy.measured
        trainables.job.CHECKPOINT_SECONDS = 0 if toy.crash_every else 30
        for step in range(int(job.state.get("done", 0)), toy.steps):
            line = json.dumps({"number": toy.number, "step": step, "share": share, "needed": toy.needed})
            again = toy.diary and Path(toy.diary).exists() and line in Path(toy.diary).read_text()
            if toy.diary:
                with Path(toy.diary).open("a") as diary:
                    print(line, file=diary)
            if share < toy.needed:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            if toy.crash_every and step and step % toy.crash_every == 0 and not again:
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(toy.seconds)
            yield from job.pause(lambda done=step + 1: {"done": torch.tensor(done)})
        return Output({"number": torch.tensor(toy.number)}, {"score": toy.number % 97 / 97, "student_size": 1})

    def networks(self, job):
        return {"student": nn.Identity()}


def pipeline(settings, setup):
    return Count(setup, settings.toy)


METHOD = Method(ToySettings, pipeline)
