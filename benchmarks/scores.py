"""Whether the tuned loop learns as well as the plain one: one whole MCLwP pipeline by each, over many seeds.

python benchmarks/scores.py [seeds=12] [keys of train]
"""

import statistics
import sys
import tempfile

import torch
from joblib import Parallel, delayed
from plain import Plain

from mclsearch.config.options import TrainOptions
from mclsearch.config.reading import Given, read_arguments
from mclsearch.config.request import request
from mclsearch.inputs import stocked_store
from mclsearch.search.space import Space
from mclsearch.source import read_source
from trainables.gpu import gains_by_bfloat16
from trainables.job import train_here


def both(keys: dict) -> tuple[float, float]:
    """The student's best validation accuracy: ours, and the plain loop's."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as out:
        asked = request(TrainOptions, Given(), keys | {"out": out})
        source = read_source(asked.options)
        last = Space(asked, source.dataset, "bfloat16" if gains_by_bfloat16(on_gpu=False) else "float32").stage({})
        ours = train_here(last, stocked_store(asked.options, source)).metrics(last)["score"]
        plain = Plain(last, source.sets[0][1])
        plain.upstream()
        return ours, max(plain.distil(last.weight))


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
