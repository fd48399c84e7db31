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

_current: set[str] | None = None
"""The user's modules that were imported afresh for this request. Workers serve no request, and import once."""
_own_code: dict[str, str] = {}
"""This package's modules as they were first read."""


def load(path: str) -> object:
    """Import ``package.module:name``."""
    module = module_of(path)
    try:
        if module == "__main__":
            raise ImportError("workers cannot import a script or a notebook")
        _drop_stale(module)
        return getattr(importlib.import_module(module), path[len(module) + 1 :])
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
    texts = {name: _read(name, file)[0] for name, file in _files(modules).items()}
    if unread := set(modules) - set(texts):
        raise InputError(f"Cannot read the source of {min(unread)}. Put stages and networks in an importable .py file.")
    for name, text in texts.items():
        if _is_own(name) and _own_code.setdefault(name, text) != text:
            raise InputError(f"{name} has changed since this process imported it. Restart Python.")
    return digest(texts)


def forget() -> None:
    """Read the files again: a notebook outlives edits, and new workers will import the edited code."""
    global _current
    _current = set()
    importlib.invalidate_caches()
    for cached in (code_digest, _source, _read):
        cached.cache_clear()


def user_files() -> dict[str, Path]:
    """By module: what this request has loaded that is not installed, with all that it imports and its packages."""
    files: dict[str, Path] = {}
    waiting = set(_current or ())
    while waiting:
        new = {name: file for name, file in _files(tuple(waiting)).items() if not (name in files or _is_own(name))}
        files |= new
        waiting = {name.rsplit(".", up)[0] for name in new for up in range(1, name.count(".") + 1)} - files.keys()
    return {name: file for name, file in files.items() if not _is_installed(file)}


def _drop_stale(module: str) -> None:
    """Have the user's files imported again, once per request, so that this process runs the code that is hashed."""
    source = _source(module)
    if _current is not None and module not in _current and not _is_own(module) and source and not _is_installed(source):
        for name, file in _files((module,)).items():
            if name not in _current and not _is_own(name) and not _is_installed(file):
                sys.modules.pop(name, None)
            _current.add(name)


def _files(modules: tuple[str, ...]) -> dict[str, Path]:
    packages = {name.partition(".")[0] for name in modules}
    files: dict[str, Path] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        file = None if name in files else _source(name)
        if file and (_is_own(name) or name.partition(".")[0] in packages or not _is_installed(file)):
            files[name] = file
            waiting += _read(name, file)[1]
    return files


def _is_own(module: str) -> bool:
    return module.partition(".")[0] in ("trainables", "mclsearch")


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
