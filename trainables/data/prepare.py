"""From an origin's parts to ordered splits and their description."""

import hashlib
from dataclasses import dataclass

import numpy as np

from trainables.data.dataset import Dataset, Split
from trainables.data.labels import Labelling, labelling
from trainables.data.messages import counted, some
from trainables.data.origin import Form, Origin, Rows
from trainables.data.settings import DatasetSettings
from trainables.data.signals import compact, other_units, value_range
from trainables.data.splitting import carve, content_hashes, stratified_order
from trainables.errors import InputError
from trainables.frozen import digest

SEARCH_SPLITS = ("train", "validation", "unlabelled")


@dataclass(frozen=True)
class Traced:
    """A split that remembers each row's content hash and where it came from."""

    signals: np.ndarray
    targets: np.ndarray
    hashes: np.ndarray
    places: np.ndarray

    @property
    def split(self) -> Split:
        return Split(self.signals, self.targets)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.hashes.tobytes() + self.targets.tobytes()).hexdigest()

    def ordered(self, rows: np.ndarray | None = None) -> "Traced":
        """These rows, or all, in stratified order."""
        rows = np.arange(len(self.hashes)) if rows is None else rows
        rows = rows[stratified_order(self.hashes[rows], self.targets[rows])]
        return Traced(self.signals[rows], self.targets[rows], self.hashes[rows], self.places[rows])


@dataclass(frozen=True)
class Prepared:
    """What the cache keeps."""

    dataset: Dataset
    splits: dict[str, Traced]
    notes: list[str]


def form_of(dataset: Dataset) -> Form:
    return Form(dataset.shape, dataset.offset, float(np.float32(dataset.offset + 1 / dataset.scale)))


def prepare(origin: Origin, settings: DatasetSettings) -> Prepared:
    """Decode everything but the origin's own test part, and carve the splits that it lacks."""
    parts = {"train": origin.parts["train"](None)}
    form = Form(parts["train"].signals.shape[1:], *value_range(parts["train"].signals))
    parts |= {split: origin.parts[split](form) for split in SEARCH_SPLITS[1:] if split in origin.parts}
    labelled = [rows for split, rows in parts.items() if split != "unlabelled"]
    labels = labelling(labelled, origin.name, settings) if origin.labelled else Labelling((), 0)
    notes = list(dict.fromkeys(note for rows in parts.values() for note in rows.notes))
    for split in SEARCH_SPLITS[1:]:
        notes += other_units(parts[split].signals, form, f"The {split} split") if split in parts else []

    # One type for all, or equal signals in two splits would hash apart.
    dtype = np.result_type(*(rows.signals for rows in parts.values()))
    traced = {
        split: _trace(rows, _targets(split, rows, labels), dtype, settings.split_seed) for split, rows in parts.items()
    }
    pool = traced.pop("train")
    splits = {split: pool.ordered(rows) for split, rows in _carved(pool, origin, settings).items()}
    if "validation" in traced:
        splits["validation"] = traced["validation"].ordered()
        notes += repeats(splits["validation"], "validation", splits["train"], "training")
    splits["unlabelled"] = pool.ordered(np.arange(0))
    if "unlabelled" in traced:
        held_out = np.concatenate([splits[split].hashes for split in ("validation", "test") if split in splits])
        copies = np.isin(traced["unlabelled"].hashes, held_out)
        splits["unlabelled"] = traced["unlabelled"].ordered(np.flatnonzero(~copies))
        if copies.any():
            notes.append(
                f"Left out {counted(int(copies.sum()), 'unlabelled signal')} that the validation or test split holds "
                f"too: {some(traced['unlabelled'].places[copies])}."
            )
    notes += _contradictions(pool) + _absent_classes(splits, labels)
    flips = origin.flips if settings.flips == "auto" else settings.flips
    return Prepared(_describe(splits, labels, flips, origin.name), splits, notes)


def prepare_test(origin: Origin, settings: DatasetSettings, trained: Prepared) -> Prepared:
    """Decode the origin's own test part, in the form and with the classes that training settled."""
    dataset = trained.dataset
    rows = origin.parts["test"](form_of(dataset))
    targets = Labelling(dataset.classes, dataset.outputs).targets(rows)
    known = targets >= 0 if dataset.classes else np.ones(len(targets), bool)
    notes = [f"Test split: {note}" for note in rows.notes]
    notes += other_units(rows.signals, form_of(dataset), "The test split")
    if not known.all():
        strangers = some([f"'{name}'" for name in np.unique(rows.labels[~known])])
        if not known.any():
            raise InputError(
                f"{origin.name}: no class of the test split ({strangers}) is among those of the training split "
                f"({some(dataset.classes)}). Label both in the same way."
            )
        notes.append(
            f"The test score leaves out {counted(int((~known).sum()), 'signal')} of classes that training never sees: "
            f"{strangers}, first at {rows.places[~known][0]}."
        )
    dtype = np.result_type(rows.signals, trained.splits["train"].signals)
    test = _trace(rows, targets, dtype, settings.split_seed).ordered(np.flatnonzero(known))
    return Prepared(dataset, {"test": test}, notes)


def repeats(split: Traced, name: str, other: Traced, other_name: str, seed: int = 0) -> list[str]:
    """A message on the signals of one split that another holds too, if there are any."""
    hashes = split.hashes
    if split.signals.dtype != other.signals.dtype:
        rows = np.array([row for row, signal in enumerate(split.signals) if compact(signal).dtype == np.uint8], int)
        hashes = hashes.copy()
        hashes[rows] = content_hashes(split.signals[rows].astype(np.uint8), seed)
    shared, here, there = np.intersect1d(hashes, other.hashes, return_indices=True)
    if not len(shared):
        return []
    pairs = sorted(f"{split.places[a]} = {other.places[b]}" for a, b in zip(here, there, strict=True))
    return [
        f"The {name} split shares {counted(len(shared), 'signal')} with the {other_name} split, "
        f"which flatters the {name} score: {some(pairs)}."
    ]


def _targets(split: str, rows: Rows, labels: Labelling) -> np.ndarray:
    if split != "unlabelled" and labels.outputs:
        return labels.targets(rows)
    count = len(rows.signals)
    return (
        np.zeros((count, labels.outputs), np.float32) if labels.outputs and not labels.classes else np.full(count, -1)
    )


def _trace(rows: Rows, targets: np.ndarray, dtype: np.dtype, seed: int) -> Traced:
    signals = rows.signals.astype(dtype, copy=False)
    return Traced(signals, targets, content_hashes(signals, seed), rows.places)


def _carved(pool: Traced, origin: Origin, settings: DatasetSettings) -> dict[str, np.ndarray]:
    """Row numbers by split. The test split goes first, so that the validation share does not move it."""
    rest, carved = np.arange(len(pool.hashes)), {}
    defaults = {"test": origin.share, "validation": 0.1 if "test" in origin.parts else origin.share}
    for split, share in (("test", settings.test), ("validation", settings.validation)):
        if split in origin.parts:
            continue
        count = max(1, round(len(pool.hashes) * (defaults[split] if share == "auto" else share)))
        chosen = carve(pool.hashes[rest], pool.targets[rest], count)
        if chosen.all() or not chosen.any():
            raise InputError(
                f"{origin.name} has too few different signals ({len(np.unique(pool.hashes))}) to set a {split} "
                "split aside. Add more: at least three for each class."
            )
        carved[split], rest = rest[chosen], rest[~chosen]
    return carved | {"train": rest}


def _contradictions(pool: Traced) -> list[str]:
    order = np.argsort(pool.hashes, kind="stable")
    first, second = order[:-1], order[1:]
    differ = np.atleast_2d((pool.targets[first] != pool.targets[second]).T).any(axis=0)
    clash = (pool.hashes[first] == pool.hashes[second]) & differ
    pairs = sorted(f"{pool.places[a]} = {pool.places[b]}" for a, b in zip(first[clash], second[clash], strict=True))
    return [f"Equal signals have different labels: {some(pairs)}."] if pairs else []


def _absent_classes(splits: dict[str, Traced], labels: Labelling) -> list[str]:
    notes = []
    for split in ("train", "validation"):
        absent = np.setdiff1d(np.arange(len(labels.classes)), splits[split].targets)
        if len(absent):
            names = some([f"'{labels.classes[int(label)]}'" for label in absent])
            notes.append(f"The {split} split has no signal of {names}.")
    return notes


def _describe(splits: dict[str, Traced], labels: Labelling, flips: bool, name: str) -> Dataset:
    signals = splits["train"].signals
    low, high = value_range(signals)
    if low == high:
        raise InputError(f"{name}: every value of every training signal is {low:g}. Check how the data was saved.")
    return Dataset(
        fingerprint=digest([splits[split].fingerprint for split in SEARCH_SPLITS]),
        shape=signals.shape[1:],
        classes=labels.classes,
        outputs=labels.outputs,
        train=len(signals),
        validation=len(splits["validation"].signals),
        unlabelled=len(splits["unlabelled"].signals),
        offset=low,
        scale=1 / (high - low),
        flips=flips,
    )
