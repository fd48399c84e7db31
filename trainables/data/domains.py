"""Several data sets of images as one: the same shape and units, with equally named classes merged."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from trainables.data.dataset import Dataset, Split, interleaving
from trainables.data.domain_list import Domain
from trainables.data.labels import class_identity
from trainables.data.messages import dimensions
from trainables.data.prepare import SEARCH_SPLITS
from trainables.data.read import Source, read
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError
from trainables.frozen import digest

_WHITE = 255


class Domains:
    """What a ``Source`` is for one data set. Each domain is split first and transformed afterwards."""

    def __init__(self, domains: Sequence[Domain], settings: DatasetSettings, cache: Path, *, store: bool) -> None:
        self.settings = settings if settings.height_width else settings.model_copy(update={"size": "32x32"})
        self._domains, self._sources = domains, _sources(domains, self.settings, cache, store)
        self._channels = _channels(self._sources)
        self.notes = [f"{data}: {note}" for data, source in self._sources.items() for note in source.notes]
        parts = [self._domain(domain) for domain in domains]
        each = tuple(data for data, _ in parts)
        classes = {class_identity(name): name for data in reversed(each) for name in data.classes}
        order = dict.fromkeys(class_identity(name) for data in each for name in data.classes)
        names = tuple(classes[identity] for identity in order) if all(data.classes for data in each) else ()
        self.dataset = each[0].model_copy(
            update={name: sum(getattr(data, name) for data in each) for name in SEARCH_SPLITS}
            | {"classes": names, "outputs": len(names), "flips": all(data.flips for data in each), "domains": each}
            | {"fingerprint": digest([[data.fingerprint, data.classes] for data in each])}
        )
        self.splits = {name: self._merged([splits[name] for _, splits in parts]) for name in SEARCH_SPLITS}
        self.sets = [(self.dataset, self.splits), *parts]

    def test(self) -> Split:
        return self._merged([self._shown(domain, self._sources[domain.data].test()) for domain in self._domains])

    def leaks(self) -> list[str]:
        return [f"{data}: {leak}" for data, source in self._sources.items() for leak in source.leaks()]

    def test_notes(self) -> list[str]:
        return [f"{data}: {note}" for data, source in self._sources.items() for note in source.test_notes()]

    def fingerprint(self) -> str:
        return digest([self.dataset.fingerprint, *(source.fingerprint() for source in self._sources.values())])

    def _domain(self, domain: Domain) -> tuple[Dataset, dict[str, Split]]:
        source, content = self._sources[domain.data], hashlib.sha256()
        splits = {name: self._shown(domain, split) for name, split in source.splits.items()}
        for split in splits.values():
            content.update(split.signals.data)
        shape = splits["train"].signals.shape[1:]
        fingerprint = digest([source.dataset.fingerprint, shape, content.hexdigest()])
        changes = {"fingerprint": fingerprint, "shape": shape, "offset": 0.0, "scale": 1 / _WHITE}
        return source.dataset.model_copy(update=changes), splits

    def _shown(self, domain: Domain, split: Split) -> Split:
        data, signals = self._sources[domain.data].dataset, split.signals
        if (data.offset, data.scale) != (0, 1 / _WHITE):
            signals = ((signals - np.float32(data.offset)) * np.float32(data.scale * _WHITE)).clip(0, _WHITE)
        for transform in domain.transforms:
            signals = transformed(signals, transform)
        return Split(signals.repeat(self._channels // signals.shape[-1], -1), split.targets)

    def _merged(self, splits: Sequence[Split]) -> Split:
        label_of = {class_identity(name): label for label, name in enumerate(self.dataset.classes)}
        targets = [
            # The last entry is for -1, no label.
            np.array([*(label_of[class_identity(name)] for name in data.classes), -1])[split.targets]
            if label_of
            else np.full(len(split.signals), -1)
            for data, split in zip(self.dataset.domains, splits, strict=True)
        ]
        order, domains = interleaving([len(split.signals) for split in splits])
        return Split(np.concatenate([each.signals for each in splits])[order], np.concatenate(targets)[order], domains)


def transformed(images: np.ndarray, transform: str) -> np.ndarray:
    """``images`` is (rows, height, width, channels) in 0–255. A rotation is anticlockwise, by 90° unless it says."""
    if transform == "invert":
        return _WHITE - images
    if transform == "mirror":
        return images[:, :, ::-1]
    from scipy import ndimage

    degrees = int(transform.removeprefix("rotate") or 90)
    return ndimage.rotate(images, degrees, (1, 2), reshape=False, order=1, mode="nearest") if len(images) else images


def _sources(domains: Sequence[Domain], settings: DatasetSettings, cache: Path, store: bool) -> dict[str, Source]:
    """Every domain is tried, so that one message names all that cannot be read."""
    sources, problems = {}, []
    for data in dict.fromkeys(domain.data for domain in domains):
        try:
            sources[data] = read(data, settings, cache, store=store, needs_labels=False)
        except InputError as error:
            hint = " The transforms are :invert, :mirror, :rotate and, for 30°, :rotate30." * (":" in data)
            problems.append(f"The domain {data} cannot be used: {error}{hint}")
    if problems:
        raise InputError("\n".join(problems))
    return sources


def _channels(sources: Mapping[str, Source]) -> int:
    counts = {source.dataset.shape[-1] for source in sources.values()}
    if len(counts) > 1 and counts != {1, 3}:
        shapes = ", ".join(f"{data} is {dimensions(source.dataset.shape)}" for data, source in sources.items())
        raise InputError(f"The domains differ in their channels: {shapes}. Only grey and RGB images can be mixed.")
    return max(counts)
