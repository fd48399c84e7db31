"""``python -m mclsearch.report``"""

import sys
from collections.abc import Sequence

from mclsearch import command
from mclsearch.config.options import Name, Places
from mclsearch.config.request import parse


class ReportOptions(Places):
    name: Name | None = None
    """A search's name, or its space's. By default the latest search."""


def report(given: dict[str, object]) -> None:
    """Rebuild a search's report, its result files and its MLflow runs. Nothing is trained."""
    options = parse(ReportOptions, given)
    # Imported late, so that help and mistakes need not wait for Optuna.
    from mclsearch.locks import locked
    from mclsearch.reporting import write_report
    from mclsearch.search.folder import find_search, read_record
    from mclsearch.search.results import is_overtaken, write_results
    from mclsearch.terminal import Terminal, nearby, warn
    from mclsearch.tracking import Follower

    terminal, folder = Terminal(), find_search(options.folder, options.name)
    with locked(folder), Follower(options, warn) as follower:
        record = read_record(folder)
        if is_overtaken(record):
            warn("The leader has changed since the search last ended. Run it again for the pair's weights.")
        write_results(record)
        file = write_report(record)
        follower.finish(record)
    terminal.say(record.conclusion, f"Wrote {nearby(file)}")


def main(arguments: Sequence[str] | None = None) -> int:
    return command.run("report", report, [ReportOptions], arguments)


if __name__ == "__main__":
    sys.exit(main())
