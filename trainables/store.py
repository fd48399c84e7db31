"""Stage outputs, checkpoints and data, addressed by content, on any file system that Arrow reads.

stages/KEY/ATTEMPT.safetensors   the output's tensors
stages/KEY/ATTEMPT.json          its manifest, written last; attempts sort by time, and the first valid one wins
stages/KEY/checkpoint            where an unfinished stage continues from
data/FINGERPRINT/NAME.npy        training and validation arrays; never the test split
users/HASH                       the path of an output folder that was pointed at this store
mclsearch-store.json             the format of this layout
marks/TOKEN                      briefly, a node's proof that it writes where the driver reads
"""

import hashlib
import io
import json
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import filelock
import numpy as np
import pyarrow as pa
import safetensors.torch
from pyarrow import fs
from pydantic import ValidationError

from trainables.data.dataset import Dataset, Split
from trainables.errors import InputError, RunError
from trainables.frozen import Frozen, digest
from trainables.stage import Output, Stage, Tensors

FORMAT = 1
_STAMP = "mclsearch-store.json"
_OWN_FILES = re.compile(
    r"(stages/[^/]+-[0-9a-f]{20}/(checkpoint|\d{20}-[0-9a-f]{8}\.(json|safetensors))"
    r"|data/[0-9a-f]{32}/(train|validation)_(signals|targets)\.npy)(\.[0-9a-f]{8}\.partial)?"
)
Curve = list[dict[str, float]]


class DamagedError(RunError):
    """A stored output is gone, or differs from its manifest."""


class Manifest(Frozen):
    format: int = FORMAT
    key: str
    attempt: str
    digest: str
    parents: dict[str, str]
    """The digest of each parent's output, by key."""
    metrics: dict[str, float]
    curve: Curve
    """The loss and the validation score after each epoch."""
    seconds: float


class Checkpoint(Frozen):
    format: int = FORMAT
    parents: dict[str, str]
    curve: Curve
    seconds: float
    digest: str = ""


class Store:
    def __init__(self, location: str | Path) -> None:
        self.location = str(location) if "://" in str(location) else str(Path(location).expanduser().resolve())
        self.files, self.root = _opened(self.location)
        self.copies: Path | None = None
        """A folder in which the workers of a node share one download of remote data."""

    def __reduce__(self) -> tuple[Callable[[str], "Store"], tuple[str]]:
        return _reopened, (self.location,)

    def is_stamped(self) -> bool:
        """Whether it says which format it has. A newer one is refused."""
        with suppress(FileNotFoundError, json.JSONDecodeError):
            if json.loads(self._read(_STAMP))["format"] > FORMAT:
                raise InputError("The store was written by a newer mclsearch. Upgrade, or give another store=.")
            return True
        return False

    def stamp(self) -> None:
        if not self.is_stamped():
            self._write(_STAMP, json.dumps({"format": FORMAT}).encode())

    def contents(self, area: str) -> list[fs.FileInfo]:
        """The files in ``stages`` or ``data`` that a store writes. The user's own may lie among them."""
        return [file for file in self.listing(area, True) if _OWN_FILES.fullmatch(file.path[len(self.root) + 1 :])]

    def find(self, key: str, parents: Mapping[str, str] | None = None) -> Manifest | None:
        """The first whole output of a stage; with ``parents``, only one that was trained from those outputs."""
        for manifest in self.manifests(key):
            if parents in (None, manifest.parents):
                with suppress(DamagedError):
                    self._verified(manifest)
                    return manifest
        return None

    def claim(self, key: str, parents: Mapping[str, str]) -> Manifest | None:
        """``find``, and remove any checkpoint that a kill or a second writer has left beside the output."""
        if found := self.find(key, parents):
            for file in self.listing(f"stages/{key}"):
                if file.base_name.startswith("checkpoint"):
                    self._delete(f"stages/{key}/{file.base_name}")
        return found

    def manifests(self, key: str) -> Iterator[Manifest]:
        """What a stage's manifests say, first writer first, without checking the tensors."""
        for name in sorted(file.base_name for file in self.listing(f"stages/{key}") if file.extension == "json"):
            with suppress(FileNotFoundError, ValidationError):
                manifest = Manifest.model_validate_json(self._read(f"stages/{key}/{name}"))
                if manifest.format == FORMAT:
                    yield manifest

    def tensors(self, manifest: Manifest) -> Tensors:
        return safetensors.torch.load(self._verified(manifest))

    def commit(self, stage: Stage, output: Output, progress: Checkpoint) -> Manifest:
        """Store an output, and return the one that counts: another writer's, if that came first."""
        content = serialise(output.tensors)
        manifest = Manifest(
            key=stage.key,
            attempt=f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}",
            digest=hashlib.sha256(content).hexdigest(),
            parents=progress.parents,
            metrics=output.metrics,
            curve=progress.curve,
            seconds=progress.seconds,
        )
        stem = f"stages/{stage.key}/{manifest.attempt}"
        self._write(f"{stem}.safetensors", content)
        self._write(f"{stem}.json", manifest.model_dump_json().encode())
        first = self.claim(stage.key, progress.parents) or manifest
        if first != manifest:
            self._delete(f"{stem}.json")
            self._delete(f"{stem}.safetensors")
        return first

    def save_checkpoint(self, key: str, checkpoint: Checkpoint, tensors: Tensors) -> None:
        """One line of JSON, then safetensors: one file, so that it is replaced whole."""
        content = serialise(tensors)
        head = checkpoint.model_copy(update={"digest": hashlib.sha256(content).hexdigest()})
        try:
            self._write(f"stages/{key}/checkpoint", head.model_dump_json().encode() + b"\n" + content)
        except RunError:
            # Another search may have finished the stage, and removed the file while it was being written.
            if not self.find(key, checkpoint.parents):
                raise
        self.claim(key, checkpoint.parents)

    def checkpoint(self, key: str, parents: Mapping[str, str]) -> tuple[Checkpoint, Tensors] | None:
        with suppress(FileNotFoundError, ValidationError):
            head, _, content = self._read(f"stages/{key}/checkpoint").partition(b"\n")
            found = Checkpoint.model_validate_json(head)
            if (found.format, found.parents, found.digest) == (FORMAT, parents, hashlib.sha256(content).hexdigest()):
                return found, safetensors.torch.load(content)
        return None

    def put_data(self, data: Dataset, splits: Mapping[str, Split]) -> None:
        """Store the arrays where workers find them. Unlabelled signals follow the training ones."""
        train, validation = splits["train"], splits["validation"]
        arrays = {
            "train_signals": [train.signals, splits["unlabelled"].signals],
            "train_targets": [train.targets],
            "validation_signals": [validation.signals],
            "validation_targets": [validation.targets],
        }
        stored = {file.base_name: file.size for file in self.listing(f"data/{data.fingerprint}")}
        for name, parts in arrays.items():
            shape, header = (sum(map(len, parts)), *parts[0].shape[1:]), io.BytesIO()
            described = {"descr": parts[0].dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(header, described)
            if stored.get(f"{name}.npy") != header.tell() + sum(part.nbytes for part in parts):
                with self._writing(f"data/{data.fingerprint}/{name}.npy") as stream:
                    stream.write(header.getvalue())
                    for part in filter(len, parts):
                        stream.write(np.ascontiguousarray(part).data)

    def split(self, data: Dataset, name: str) -> Split:
        """Map ``train`` or ``validation`` into memory, so that the workers on a node share one copy."""
        with _reached():
            return Split(
                *(self._array(f"data/{data.fingerprint}/{name}_{part}.npy") for part in ("signals", "targets"))
            )

    def leave_mark(self, token: str) -> None:
        self._write(f"marks/{token}", b"")

    def take_mark(self, token: str) -> bool:
        with suppress(FileNotFoundError):
            self._read(f"marks/{token}")
            self._delete(f"marks/{token}")
            return True
        return False

    def add_user(self, out: str) -> None:
        self._write(f"users/{digest(out)}", out.encode())

    def users(self) -> list[str]:
        return [self._read(f"users/{file.base_name}").decode() for file in self.listing("users") if not file.extension]

    def listing(self, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(f"{self.root}/{folder}", allow_not_found=True, recursive=recursive)
        with _reached():
            return list(self.files.get_file_info(selector))

    def _array(self, name: str) -> np.ndarray:
        path = f"{self.root}/{name}"
        if isinstance(self.files, fs.LocalFileSystem):
            return np.load(path, mmap_mode="c")
        if not self.copies:
            return np.load(io.BytesIO(self._read(name)))
        copy, partial = self.copies / name, self.copies / f"{name}.partial"
        copy.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{copy}.lock"):
            if not copy.exists():
                with self.files.open_input_stream(path) as stream, partial.open("wb") as file:
                    shutil.copyfileobj(stream, file, 2**25)
                partial.replace(copy)
        return np.load(copy, mmap_mode="c")

    def _verified(self, manifest: Manifest) -> bytes:
        with suppress(FileNotFoundError):
            content = self._read(f"stages/{manifest.key}/{manifest.attempt}.safetensors")
            if hashlib.sha256(content).hexdigest() == manifest.digest:
                return content
        raise DamagedError(
            f"The stored stage {manifest.key} is missing or damaged. Run its search again to retrain it."
        )

    def _read(self, name: str) -> bytes:
        path = f"{self.root}/{name}"
        with _reached(may_be_missing=True), self.files.open_input_file(path) as file:  # A stream reads in small parts.
            try:
                return bytes(file.read())
            except OSError:  # On S3, an object that is deleted once it is open gives no FileNotFoundError.
                self.files.open_input_file(path).close()
                raise

    def _write(self, name: str, content: bytes) -> None:
        with self._writing(name) as stream:
            stream.write(content)

    @contextmanager
    def _writing(self, name: str) -> Iterator[pa.NativeFile]:
        if self.files.type_name == "s3":  # An object appears whole, and needs no folder. A move would copy it.
            try:
                with _reached(), self.files.open_output_stream(f"{self.root}/{name}") as stream:
                    yield stream
            except KeyboardInterrupt:  # Closing has published what there was.
                self._delete(name)
                raise
            return
        partial = f"{name}.{uuid.uuid4().hex[:8]}.partial"
        with _reached():
            self.files.create_dir(f"{self.root}/{name.rpartition('/')[0]}")
            try:
                with self.files.open_output_stream(f"{self.root}/{partial}") as stream:
                    yield stream
                self.files.move(f"{self.root}/{partial}", f"{self.root}/{name}")
            except BaseException:
                self._delete(partial)
                raise

    def _delete(self, name: str) -> None:
        with _reached(), suppress(FileNotFoundError):
            self.files.delete_file(f"{self.root}/{name}")


def _reopened(location: str) -> Store:
    """In a worker. The driver could open it, so a failure now is no fault of any candidate's."""
    try:
        return Store(location)
    except InputError:
        raise RunError("The store cannot be opened. Check that every node can reach it.") from None


@cache
def _opened(location: str) -> tuple[fs.FileSystem, str]:
    """Once for each process, since an S3 client looks up its region and credentials when it is made."""
    try:
        files, root = fs.FileSystem.from_uri(location) if "://" in location else (fs.LocalFileSystem(), location)
    except (pa.ArrowException, OSError):
        # Arrow's message repeats the URI, which may hold a secret.
        raise InputError("store cannot be opened. Give a folder, or a URI such as s3://bucket/prefix.") from None
    return files, root.rstrip("/")


@contextmanager
def _reached(may_be_missing: bool = False) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if may_be_missing and isinstance(error, FileNotFoundError):
            raise
        raise RunError(
            f"The store cannot be used: {error}. Check its free space, and that every node can reach it; the same "
            "command then goes on."
        ) from error


def serialise(tensors: Tensors) -> bytes:
    # The copy also unties shared weights, which safetensors refuses.
    return safetensors.torch.save(
        {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    )
