"""``python -m mclsearch.ui``"""

import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from mclsearch import command
from mclsearch.config.options import Name, Places
from mclsearch.config.request import parse
from mclsearch.final.record import models_in
from trainables.errors import RunError
from trainables.frozen import Whole


class UiOptions(Places):
    name: Name | None = None
    """The search, space or final model that the link opens. By default the latest search."""
    port: Whole | None = Field(None, ge=0, le=65535)
    """By default 5000, or any free port if that is taken."""


def ui(given: dict[str, object]) -> None:
    """Bring MLflow up to date with the output folder, and serve its UI on this machine only."""
    options = parse(UiOptions, given)
    # Imported late, so that help and mistakes need not wait for MLflow.
    from mclsearch.terminal import Terminal, warn
    from mclsearch.tracking import connection, server

    connection.check_uri(options)
    terminal, wanted = Terminal(), _wanted(options)
    with server.listen(options.port) as listener:
        terminal.say("Bringing MLflow up to date…")
        try:
            opened = connection.connect(options)
            from mclsearch.tracking.output import write_output

            link = write_output(opened, options, warn).get(wanted, "")
        except Exception as error:
            remedy = "Check tracking=." if options.tracking else "If it is not in use, remove it: it is rebuilt."
            raise RunError(f"{connection.trouble(options, error)} {remedy}") from None
        if opened.artifacts is None:
            terminal.say(f"{wanted.name}: {connection.shown(options).rstrip('/')}/{link}")
            return
        lines = f"{wanted.name}: http://127.0.0.1:{listener.getsockname()[1]}/{link}", "Ctrl-C stops the UI."
        try:
            server.serve(listener, opened.client.tracking_uri, opened.artifacts, lambda: terminal.say(*lines))
        except KeyboardInterrupt:
            sys.exit(130)  # This is how the UI ends, so there is nothing to say about going on.


def _wanted(options: UiOptions) -> Path:
    from mclsearch.search.folder import find_search, searches_in

    names = [folder.name for folder in searches_in(options.folder)]
    for model in models_in(options.folder):
        if (model.name == options.name and model.name not in names) or not (names or options.name):
            return model
    return find_search(options.folder, options.name)


def main(arguments: Sequence[str] | None = None) -> int:
    return command.run("ui", ui, [UiOptions], arguments)


if __name__ == "__main__":
    sys.exit(main())
