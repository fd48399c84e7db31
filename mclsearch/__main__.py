"""``mclsearch NAME …``, the same as ``python -m mclsearch.NAME …``."""

import importlib
import sys

COMMANDS = {
    "tune": "search teacher-student pairs",
    "train": "final training, test scores and export",
    "predict": "predictions from signals or measurements",
    "check": "read data as a search would",
    "ui": "MLflow's UI on the output folder",
    "report": "rebuild a search's report",
    "clean": "free the disk",
}


def main() -> int:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in COMMANDS:
        return int(importlib.import_module(f"mclsearch.{name}").main(arguments))
    asked = name in ("-h", "--help")
    lines = [f"  {command:<9}{meaning}" for command, meaning in COMMANDS.items()]
    head = "usage: mclsearch COMMAND key=value ..." if asked else f"error: {name!r} is not a command. These are:"
    print(head, *lines, "COMMAND --help lists its keys.", sep="\n", file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2


if __name__ == "__main__":
    sys.exit(main())
