"""``python -m mclsearch.clean``"""

import sys
from collections.abc import Sequence

from mclsearch import command
from mclsearch.config.options import Places
from mclsearch.config.request import parse


class CleanOptions(Places):
    dry_run: bool = True
    """Only show what would be freed. dry_run=false removes it."""


def clean(given: dict[str, object]) -> None:
    """Free the store of what no winner, final model or unfinished search needs. Scores and curves stay."""
    options = parse(CleanOptions, given)
    from rich.filesize import decimal

    from mclsearch.cleaning import plan

    cleaning = plan(options)
    if cleaning.running:
        print(f"Nothing is freed while {', '.join(cleaning.running)} runs, since it may reuse any stage.")
        return
    for kind, files in cleaning.files.items():
        print(f"{decimal(sum(file.size for file in files)):>10}  {kind} ({len(files)} files)")
    total = decimal(sum(file.size for files in cleaning.files.values() for file in files))
    if not cleaning.files:
        print("There is nothing to free.")
    elif options.dry_run:
        print(f"This would free {total}. Add dry_run=false to remove it.")
    else:
        cleaning.apply()
        print(f"Freed {total}.")


def main(arguments: Sequence[str] | None = None) -> int:
    return command.run("clean", clean, [CleanOptions], arguments)


if __name__ == "__main__":
    sys.exit(main())
