"""How often the verdict names a winner, by the true gap: python benchmarks/verdict.py

One of three finalists is better by ``gap`` standard deviations of a score over seeds, with independent Gaussian noise.
"""

import numpy as np

from mclsearch.search.record import Candidate
from mclsearch.search.verdict import decide
from trainables.metric import Metric

GAPS, TRIALS = (0, 1, 2, 3, 4, 6, 8), 10_000


def main() -> None:
    generator, metric = np.random.default_rng(0), Metric(name="accuracy", maximise=True)
    finalists = [Candidate(number=number, params={}, label="") for number in range(3)]
    print(f"| gap | {' | '.join(map(str, GAPS))} |\n{'|---' * (len(GAPS) + 1)}|")
    for seeds in (3, 5, 10):
        shares = []
        for gap in GAPS:
            scores = generator.normal(size=(TRIALS, 3, seeds)) + np.array([[gap], [0], [0]])
            verdicts = (decide(finalists, dict(enumerate(each)), range(seeds), metric) for each in scores.tolist())
            shares.append(sum(bool(verdict and not verdict.tie) for verdict in verdicts) / TRIALS)
        print(f"| `confirm={seeds}` | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
