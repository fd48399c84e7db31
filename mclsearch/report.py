"""``python -m mclsearch.report``"""

import json
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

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
    from mclsearch.reporting import write_report
    from mclsearch.search import folder as files
    from mclsearch.terminal import Terminal, nearby
    from mclsearch.tracking import Follower

    terminal, folder = Terminal(), files.find_search(options.folder, options.name)
    with files.locked(folder), Follower(options, terminal.warn) as follower:
        record = files.read_record(folder)
        if record.best and _paired(folder) not in (None, record.best.number):
            shutil.rmtree(folder / "pair", ignore_errors=True)
            (folder / "resolved.yaml").unlink(missing_ok=True)
            terminal.warn("The leader has changed since the search last ended. Run it again for the pair's weights.")
        files.write_results(record)
        file = write_report(record)
        follower.finish(record)
    terminal.say(record.conclusion, f"Wrote {nearby(file)}")


def _paired(folder: Path) -> int | None:
    """The candidate whose weights the folder holds. An extension that was interrupted may have overtaken it."""
    try:
        return int(json.loads((folder / "summary.json").read_bytes())["best"]["number"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def main(arguments: Sequence[str] | None = None) -> int:
    return command.run("report", report, [ReportOptions], arguments)


if __name__ == "__main__":
    sys.exit(main())
