"""The way in: a name, a path or a torch data set becomes splits in memory."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from trainables.data.cache import cached, stamp
from trainables.data.dataset import Dataset, Split
from trainables.data.files import existing, listing
from trainables.data.formats.cube import open_cube
from trainables.data.formats.delimited import TABLES
from trainables.data.formats.folders import open_folders, open_images, unwrapped
from trainables.data.formats.idx import is_idx, open_idx
from trainables.data.formats.named import NAMES, known_name, open_named
from trainables.data.formats.npz import open_npz
from trainables.data.formats.table import open_table
from trainables.data.formats.torch_dataset import open_torch
from trainables.data.origin import Origin
from trainables.data.prepare import SEARCH_SPLITS, Prepared, prepare, prepare_test, repeats
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError
from trainables.frozen import digest

if TYPE_CHECKING:
    from torch.utils.data import Dataset as TorchDataset

_OPENERS = {".npz": open_npz, ".mat": open_cube} | dict.fromkeys(TABLES, open_table)


class Source:
    """Data that has been read. Its test split stays closed until ``test``, ``leaks`` or ``fingerprint`` is called."""

    def __init__(
        self, prepared: Prepared, notes: list[str], open_test: Callable[[], Prepared], settings: DatasetSettings
    ) -> None:
        self.dataset, self.settings = prepared.dataset, settings
        self.splits = {name: prepared.splits[name].split for name in SEARCH_SPLITS}
        self.notes = notes + prepared.notes
        self._prepared = prepared
        self._open_test = open_test

    @property
    def sets(self) -> list[tuple[Dataset, dict[str, Split]]]:
        """Every data set that a stage may ask for."""
        return [(self.dataset, self.splits)]

    def test(self) -> Split:
        return self._test.splits["test"].split

    def leaks(self) -> list[str]:
        """Messages on test signals that another split holds too."""
        seed = self.settings.split_seed
        return [
            message
            for split, name in zip(SEARCH_SPLITS, ("training", "validation", "unlabelled"), strict=True)
            for message in repeats(self._test.splits["test"], "test", self._prepared.splits[split], name, seed)
        ]

    def test_notes(self) -> list[str]:
        """What ``notes`` is for the other splits: resizing, or classes that training never sees."""
        return self._test.notes

    def fingerprint(self) -> str:
        """Hash of all splits, the test split included."""
        return digest([self.dataset.fingerprint, self._test.splits["test"].fingerprint])

    @cached_property
    def _test(self) -> Prepared:
        if "test" in self._prepared.splits:
            return Prepared(self.dataset, {"test": self._prepared.splits["test"]}, [])
        return self._open_test()


def is_named(data: str) -> bool:
    """Whether this is the name of a known data set, rather than a path."""
    return known_name(data) is not None


def read(
    data: "str | Path | TorchDataset | Mapping[str, TorchDataset]",
    settings: DatasetSettings,
    cache: Path,
    *,
    store: bool = True,
    needs_labels: bool = True,
) -> Source:
    """Read and split data. With ``store=False`` an existing cache is used, but nothing is written or downloaded."""
    origin = _open(data, settings, cache / "downloads", download=store, needs_labels=needs_labels)
    if not origin.files:
        prepared = prepare(origin, settings)
        return Source(prepared, origin.notes, partial(prepare_test, origin, settings, prepared), settings)
    slot = cache / "decoded" / digest([origin.name, settings.model_dump()])
    version = digest([stamp(origin.files), sorted(origin.parts)])
    prepared = cached(slot, version, partial(prepare, origin, settings), store=store)

    def open_test() -> Prepared:
        make = partial(prepare_test, origin, settings, prepared)
        test_version = digest([version, stamp(origin.test_files)])
        return cached(slot.with_name(f"{slot.name}-test"), test_version, make, store=store)

    return Source(prepared, origin.notes, open_test, settings)


def _open(data: object, settings: DatasetSettings, downloads: Path, *, download: bool, needs_labels: bool) -> Origin:
    if isinstance(data, str) and (name := known_name(data)):
        return open_named(name, settings, downloads, download=download)
    if not isinstance(data, str | Path):
        return open_torch(data, settings)
    path = existing(data, f"Give a path that exists, or one of the names {', '.join(NAMES)}.")
    if path.is_dir():
        folder = unwrapped(path)
        top = listing(str(folder))
        if any(is_idx(Path(file)) for file in top.others):
            return open_idx(folder, settings)
        if not needs_labels and not top.folders and top.images:
            return open_images(folder, settings)
        return open_folders(folder, settings)
    if is_idx(path):
        return open_idx(path, settings)
    if path.suffix.casefold() not in _OPENERS:
        raise InputError(
            f"{path} is not a kind of data that can be read. Give a folder of class folders (unpack an archive "
            "first), a .csv or .tsv of paths and labels, an .npz with x_train and y_train, IDX files or a .mat cube."
        )
    return _OPENERS[path.suffix.casefold()](path, settings)
