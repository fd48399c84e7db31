"""``python -m mclsearch.tune``"""

import sys
from collections.abc import Sequence

from mclsearch import command
from mclsearch.config.options import TuneOptions
from mclsearch.config.request import tune_request
from trainables.methods import SETTINGS


def tune(given: dict[str, object]) -> None:
    """Search teacher-student pairs. Fix a setting with a value; search it with a range: 'distil.weight=choice(0,1)'."""
    request = tune_request(given)
    # Imported late, so that help and mistakes need not wait for torch.
    from mclsearch.terminal import Terminal

    if request.options.dry_run:
        from mclsearch.estimate import estimate

        Terminal().estimate(estimate(request))
    else:
        from mclsearch.searching import run_search

        run_search(request, Terminal())


def main(arguments: Sequence[str] | None = None) -> int:
    return command.run("tune", tune, [TuneOptions, *SETTINGS], arguments)


if __name__ == "__main__":
    sys.exit(main())
