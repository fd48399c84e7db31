"""What every command shares: ``--help``, errors without tracebacks, and exit statuses."""

import errno
import os
import signal
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence

from mclsearch.config.keys import Key, keys_of
from mclsearch.config.reading import read_arguments
from trainables.errors import InputError, RunError
from trainables.frozen import Frozen
from trainables.settings import Schedule


def run(
    name: str,
    action: Callable[[dict[str, object]], object],
    keys: Sequence[type[Frozen]],
    arguments: Sequence[str] | None = None,
) -> int:
    """Call ``action`` with the arguments by key. Its docstring and the ``keys`` classes make the help."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if {"-h", "--help"} & set(arguments):
        print(f"usage: python -m mclsearch.{name} key=value ...\n\n{action.__doc__}\n")
        print("\n".join(line for model in keys for line in _help(model)))
        return 0
    # As under `python -m`, so that `mclsearch NAME` also finds a user's own network in the current folder.
    sys.path.append(os.getcwd())  # noqa: PTH109
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        action(read_arguments(arguments))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, RunError, OSError) as error:
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = ". Free some space in out=, as mclsearch.clean does; the same command then goes on." * full
        print(f"error: {error}{remedy}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Interrupted. What was finished is stored, and the same command continues.", file=sys.stderr)
        return 130
    return 0


def _help(model: type[Frozen]) -> Iterator[str]:
    stages = [name for name, field in model.model_fields.items() if isinstance(field.default, Schedule)]
    keys = keys_of(model)
    for name, key in keys.items():
        group, _, leaf = name.partition(".")
        if not (group in stages and leaf in Schedule.model_fields):
            yield _line(name, _default(key), key.meaning)
    if stages:
        yield f"\nSTAGE is one of {', '.join(stages)}; defaults are in that order."
        for leaf, key in keys_of(Schedule).items():
            defaults = [_default(keys[f"{stage}.{leaf}"]) for stage in stages]
            yield _line(f"STAGE.{leaf}", "/".join(defaults if len(set(defaults)) > 1 else defaults[:1]), key.meaning)
    yield ""


def _default(key: Key) -> str:
    if key.field.is_required():
        return "(required)"
    return (
        "" if key.default is None else str(key.default).lower() if isinstance(key.default, bool) else str(key.default)
    )


def _line(name: str, default: str, meaning: str) -> str:
    return textwrap.fill(meaning, 120, initial_indent=f"  {f'{name}={default}':<33} ", subsequent_indent=" " * 36)
