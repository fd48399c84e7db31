"""Identify code by what it does: its syntax trees, without comments and docstrings."""

import ast
import importlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from trainables.errors import InputError
from trainables.frozen import digest


def load(path: str) -> object:
    """Import ``package.module:name``."""
    module, _, name = path.partition(":") if ":" in path else path.rpartition(".")
    try:
        if module == "__main__":
            raise ImportError("workers cannot import a script or a notebook")
        return getattr(importlib.import_module(module), name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InputError(
            f"Cannot import {path!r}: {error}. Write it as package.module:name, with the module installed "
            "or in the current folder."
        ) from error


def module_of(path: str) -> str:
    return path.partition(":")[0] if ":" in path else path.rpartition(".")[0]


@cache
def code_digest(modules: tuple[str, ...]) -> str:
    """Hash the modules and all that they import from their own packages or from the user's own files."""
    packages = {name.partition(".")[0] for name in modules} | {"trainables"}
    texts: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        file = None if name in texts else _source(name)
        if file and (name.partition(".")[0] in packages or not _is_installed(file)):
            texts[name], imported = _read(name, file)
            waiting += imported
    if unread := set(modules) - set(texts):
        raise InputError(f"Cannot read the source of {min(unread)}. Put stages and networks in an importable .py file.")
    return digest(texts)


def forget() -> None:
    """Read the files again: a notebook outlives edits, and new workers will import the edited code."""
    importlib.invalidate_caches()
    for cached in (code_digest, _source, _read):
        cached.cache_clear()


@cache
def _source(name: str) -> Path | None:
    """Find a module's file without importing it or its parents."""
    top, *rest = name.split(".")
    spec = None if top == "__main__" or top in sys.stdlib_module_names else find_spec(top)
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _is_installed(file: Path) -> bool:
    return file.is_relative_to(sysconfig.get_path("purelib")) or not {"site-packages", "dist-packages"}.isdisjoint(
        file.parts
    )


@cache
def _read(name: str, file: Path) -> tuple[str, list[str]]:
    tree = ast.parse(file.read_bytes())
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    return ast.unparse(_DropProse().visit(tree)), list(_imports(ast.walk(tree), package))


def _imports(nodes: Iterable[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


class _DropProse(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
