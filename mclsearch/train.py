"""``python -m mclsearch.train``"""

import sys
from collections.abc import Sequence

from mclsearch import command
from mclsearch.config.options import TrainOptions
from mclsearch.final.config import train_request
from trainables.methods import SETTINGS


def train(given: dict[str, object]) -> None:
    """Train one setting over several seeds, score it on the test split and export it. Keys overrule the config."""
    request = train_request(given)
    from mclsearch.final.training import run_training
    from mclsearch.terminal import Terminal

    run_training(request, Terminal())


def main(arguments: Sequence[str] | None = None) -> int:
    return command.run("train", train, [TrainOptions, *SETTINGS], arguments)


if __name__ == "__main__":
    sys.exit(main())
