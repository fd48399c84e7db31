"""Whether the tuned loop learns as well as the plain one: one whole MCLwP pipeline by each, over many seeds.

python benchmarks/scores.py [seeds=12] [keys of train]
"""

import statistics
import sys
import tempfile

import torch
from joblib import Parallel, delayed
from plain import Plain
from steps import trained

from mclsearch.config.reading import read_arguments
from trainables.gpu import gains_by_bfloat16


def both(keys: dict) -> tuple[float, float]:
    """The student's best validation accuracy: ours, and the plain loop's."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as out:
        job, _ = trained(keys | {"out": out}, "cpu", "bfloat16" if gains_by_bfloat16(on_gpu=False) else "float32")
        plain = Plain(job.stage, {name: job.store.split(job.setup.data, name) for name in ("train", "validation")})
        plain.upstream()
        return job.metrics(job.stage)["score"], max(plain.distil(job.stage.weight))


def main() -> None:
    given = read_arguments(sys.argv[1:])
    seeds = int(given.pop("seeds", 12))
    pairs = Parallel(-1)(delayed(both)(given | {"seed": seed}) for seed in range(seeds))
    for name, scores in zip(("mclsearch", "plain"), zip(*pairs, strict=True), strict=True):
        print(f"{name}: {statistics.fmean(scores):.4f}, standard deviation {statistics.stdev(scores):.4f}")
    gaps = [ours - plain for ours, plain in pairs]
    print(f"Difference: {statistics.fmean(gaps):+.4f} ± {statistics.stdev(gaps) / seeds**0.5:.4f} (standard error)")


if __name__ == "__main__":
    main()
