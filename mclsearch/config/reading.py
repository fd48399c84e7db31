"""``key=value`` arguments and YAML files, read into dotted keys. Values stay text until a key's type parses them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path

import yaml

from trainables.data.domain_list import domains_text
from trainables.errors import InputError

FORMAT = 1
MOST_BYTES = 1_000_000
MOST_NESTING = 8
MOST_VALUES = 10_000
SHIPPED = Path(str(resources.files("search_spaces")))


class Given(dict[str, object]):
    """Values by dotted key. ``places`` says where a file had each one."""

    def __init__(self) -> None:
        self.places: dict[str, str] = {}


def read_arguments(arguments: Sequence[str]) -> dict[str, object]:
    given: dict[str, object] = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        name = name.strip().lstrip("+-")
        if not equals or not name:
            raise InputError(f"{argument!r} is not key=value. Put no spaces around =, and quote a range as a whole.")
        if name in given:
            raise InputError(f"{name} is given twice. Give it once; to try both values write '{name}=choice(a,b)'.")
        given[name] = None if text == "null" else text
    return given


def shipped_spaces() -> list[str]:
    return sorted(file.stem for file in SHIPPED.glob("*.yaml"))


def space_file(space: str) -> Path:
    if space in shipped_spaces():
        return SHIPPED / f"{space}.yaml"
    if not (file := Path(space).expanduser()).is_file():
        raise InputError(f"space={space} is neither a file nor a shipped space ({', '.join(shipped_spaces())}).")
    return file


def read_file(file: Path) -> Given:
    try:
        if file.stat().st_size > MOST_BYTES:
            raise InputError(f"{file} is over {MOST_BYTES:,} bytes, so it cannot be a settings file. Check the path.")
        # Text pasted from a web page has no-break spaces where it had spaces.
        root = yaml.compose(file.read_bytes().replace("\N{NO-BREAK SPACE}".encode(), b" "), yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"{file} is nested over {MOST_NESTING} deep. Keys need two levels at most.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{file}, line {line} is not valid YAML: {error.problem}. Indent with spaces.") from None
    except yaml.YAMLError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{file} holds no keys. Write one 'key: value' on each line, with a space after the colon.")

    given = Given()
    for name, node in _leaves(root, (), file):
        place = f"{file}, line {node.start_mark.line + 1}"
        if name in given:
            raise InputError(f"{place}: {name} is given twice, first at {given.places[name]}. Keep one.")
        if len(given) == MOST_VALUES:
            raise InputError(f"{file} holds over {MOST_VALUES:,} keys. Check the path.")
        given[name], given.places[name] = _value(node, f"{place}: {name}"), place
    if given.pop("format", str(FORMAT)) != str(FORMAT):
        raise InputError(f"{file} has a format other than {FORMAT}. Upgrade mclsearch.")

    def beside(data: str) -> str:
        is_path = "/" in data or "." in data or not _is_named(data)
        return str(file.parent / data) if is_path and (file.parent / data).exists() else data

    if isinstance(data := given.get("data"), str):
        given["data"] = beside(data)
    if given.get("domains"):
        with suppress(ValueError):  # The key's own check names the line.
            given["domains"] = domains_text(given["domains"], beside)
    return given


def _is_named(data: str) -> bool:
    from trainables.data.read import is_named

    return is_named(data)


def _leaves(mapping: yaml.MappingNode, path: tuple[str, ...], file: Path) -> Iterator[tuple[str, yaml.Node]]:
    if len(path) == MOST_NESTING:
        raise InputError(f"{file} is nested over {MOST_NESTING} deep. Keys need two levels at most.")
    own = {str(key.value) for key, _ in mapping.value}
    for key, node in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{file}, line {key.start_mark.line + 1}: a key must be plain text.")
        if key.value == "<<" and isinstance(node, yaml.MappingNode):
            merged = yaml.MappingNode(node.tag, [pair for pair in node.value if pair[0].value not in (*own, "<<")])
            yield from _leaves(merged, path, file)
        elif isinstance(node, yaml.MappingNode) and node.value:
            yield from _leaves(node, (*path, key.value), file)
        else:
            yield ".".join((*path, key.value)), node


def _value(node: yaml.Node, place: str) -> object:
    if isinstance(node, yaml.SequenceNode) and all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [item.value for item in node.value]
    if not isinstance(node, yaml.ScalarNode):
        raise InputError(f"{place} must be one value, or a range such as choice(a,b).")
    if re.fullmatch(r"[0-9]+,[0-9]+", node.value) and not place.endswith(("measurement", "size")):
        raise InputError(f"{place} is {node.value}, a decimal or two choices. Write it with a point, or as choice(…).")
    return None if node.tag.endswith(":null") else node.value
