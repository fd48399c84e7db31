"""The data that a command's keys name. It imports no torch, so ``check`` starts quickly."""

from typing import Any

from mclsearch.config.options import CheckOptions, TrainingOptions
from trainables.data.domain_list import domains_in
from trainables.data.domains import Domains
from trainables.data.read import Source, read
from trainables.errors import InputError

IN_MEMORY = "(a torch Dataset)"
"""Stands for ``data`` in a config whose data came through the Python API."""


def read_source(options: CheckOptions | TrainingOptions, data: Any = None, keep: bool = True) -> Source | Domains:
    if data is None and options.data == IN_MEMORY:
        raise InputError("This config was searched on a torch Dataset. Pass that as data=, or give data=PATH.")
    if any(folder.is_file() for folder in (options.folder, *options.folder.parents)):
        raise InputError(f"out={options.out} is a file, or lies in one. Give a folder.")
    if options.domains:
        if data is not None:
            raise InputError("domains takes names and paths, not a torch Dataset. Save each domain as an .npz file.")
        return Domains(domains_in(options.domains), options.dataset, options.folder / "cache", store=keep)
    return read(options.data if data is None else data, options.dataset, options.folder / "cache", store=keep)
