"""Which stored files nothing needs any more."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from mclsearch.config.options import Places
from mclsearch.final.record import models_in, read_model
from mclsearch.locks import WANTED, is_running
from mclsearch.search.folder import read_record, searches_in
from trainables.errors import InputError
from trainables.store import Store


@dataclass(frozen=True)
class Cleaning:
    store: Store
    files: dict[str, list[fs.FileInfo]]
    """What can go, by what it is."""
    running: list[str]
    """While these run nothing goes, since they may come to reuse any stage."""

    def apply(self) -> None:
        for files in self.files.values():
            for file in files:
                with suppress(FileNotFoundError):
                    self.store.files.delete_file(file.path)


def plan(places: Places) -> Cleaning:
    """Keep each winner with its confirmation, each final model's stages, and whatever unfinished work wants.

    Manifests stay too. They are tiny, and they hold the learning curves.
    """
    if not places.folder.is_dir():
        raise InputError(f"out={places.out} does not exist. Give the output folder to clean.")
    store = Store(places.store_location)
    if not store.is_stamped():
        return Cleaning(store, {}, [])
    outs = {places.folder, *map(Path, store.users())}
    if (owner := Path(store.location)).name == "store" and owner.is_dir():
        outs.add(owner.parent)
    if unseen := sorted(out for out in outs if not out.is_dir()):
        raise InputError(
            f"The store is also used by {unseen[0]}, which cannot be seen from here, so its needs are unknown. Run "
            "clean where it can be seen; if it is gone for good, remove its file from the store's users folder."
        )
    folders = [folder for out in outs for kind in ("searches", "models") for folder in out.glob(f"{kind}/*/")]
    if running := [folder.name for folder in folders if is_running(folder)]:
        return Cleaning(store, {}, running)

    needed = {key for folder in folders for file in folder.glob(WANTED) for key in file.read_text().split()}
    for out in outs:
        for record in map(read_record, searches_in(out)):
            needed |= {stage.key for each in (record.best, record.header.verdict) if each for stage in each.stages}
            needed.update(record.header.definition.data.fingerprints)
        for model in map(read_model, models_in(out)):
            needed |= {*model.stages, *model.data.fingerprints}

    files: dict[str, list[fs.FileInfo]] = {}
    for area in ("stages", "data"):
        for file in store.contents(area):
            if kind := _waste(area, file, file.path.split("/")[-2] in needed):
                files.setdefault(kind, []).append(file)
    return Cleaning(store, files, [])


def _waste(area: str, file: fs.FileInfo, needed: bool) -> str | None:
    if file.extension == "partial":
        return "half-written files"
    if needed or file.extension == "json":
        return None
    if area == "data":
        return "data that no search or model uses"
    return "checkpoints of stopped stages" if file.base_name == "checkpoint" else "stages that no winner or model needs"
