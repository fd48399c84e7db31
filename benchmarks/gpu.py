"""What needs a GPU, with no Ray, Optuna or MLflow.

    python benchmarks/gpu.py data=CIFAR_FOLDER [parts=agree,steps,cifar] [device=cuda] [settings of the trained models]

agree   a small pipeline on the CPU, on the GPU and with CUDA graphs: all must score alike
steps   paper-size steps beside the plain loop
cifar   MCLwP at 6×6×1 and 9×7×1 with recipe=fast, on the test split
"""

import sys
import tempfile
import time

import steps
import torch

from mclsearch.config.reading import read_arguments
from trainables.job import Job

PAPER_BEST = {"6x6x1": 0.5843, "9x7x1": 0.6681}
SMALL = {"recipe": "quick", "epochs": 3, "labelled_fraction": 0.1, "measurement": "6x6x1"}


def agree(keys: dict, device: str) -> None:
    scores = []
    for place, graphs in (("cpu", False), (device, False), (device, True)):
        with tempfile.TemporaryDirectory() as store:
            job, _ = steps.trained(keys | SMALL | {"cuda_graphs": graphs, "store": store}, place, "float32")
            on_cpu = Job(job.stage, job.store, job.manifests)
            scores.append(job.metrics(job.stage)["score"])
            again = on_cpu.score(job.stage.networks(on_cpu)["student"])
        print(f"{place}, cuda_graphs={graphs}: validation {scores[-1]:.4f}; its weights on the CPU {again:.4f}")
        # Dropout draws other numbers on each device, so two trainings differ as two seeds do.
        if abs(again - scores[-1]) > 0.005 or abs(scores[-1] - scores[0]) > 0.05:
            sys.exit("They disagree.")


def step_rates(keys: dict, device: str) -> None:
    ways = {name: {"precision": name, "cuda_graphs": False} for name in ("float32", "bfloat16")}
    ways |= {f"{name}, graph": {"precision": name} for name in ways}
    steps.table({"device": device, "steps": 2 if device == "cpu" else 100, "repeats": 3}, ways)
    print(f"Peak: {steps.peak(torch.bfloat16, device, 2048 if device == 'cpu' else 8192):.0f} GFLOP/s in bfloat16")


def cifar(keys: dict, device: str) -> None:
    for shape, paper in PAPER_BEST.items():
        started, own = time.monotonic(), {"recipe": "fast", "measurement": shape}
        job, test = steps.trained(own | keys, device, "bfloat16")
        scores = {name: job.stage.score(job, network, test) for name, network in job.stage.networks(job).items()}
        print(f"{shape}: test {scores}, the paper's best student {paper}; {time.monotonic() - started:.0f} s")


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)
    given = read_arguments(sys.argv[1:])
    device, parts = given.pop("device", "cuda"), given.pop("parts", "agree,steps,cifar").split(",")
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("Torch finds no GPU. device=cpu tries the script itself.")
    print(torch.cuda.get_device_name() if device == "cuda" else "CPU", f"with torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as out:
        for part in parts:
            {"agree": agree, "steps": step_rates, "cifar": cifar}[part](
                {"dataset.flips": True, "out": out} | given, device
            )


if __name__ == "__main__":
    main()
