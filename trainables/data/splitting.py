"""Orders and splits rows by their content, so that neither file order nor file format has any say."""

import hashlib

import numpy as np

_QUANTILES = np.linspace(0, 1, 11)[1:-1]


def content_hashes(signals: np.ndarray, seed: int) -> np.ndarray:
    """64 bits for each row: equal for equal signals, and shuffled anew by each seed."""
    salt = hashlib.sha256(f"{seed} {signals.dtype} {signals.shape[1:]}".encode())

    def hashed(signal: np.ndarray) -> bytes:
        state = salt.copy()
        state.update(signal.data)
        return state.digest()[:8]

    return np.frombuffer(b"".join(map(hashed, np.ascontiguousarray(signals))), "<u8")


def stratified_order(hashes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Row numbers, such that every prefix holds the classes in proportion, beginning with one row of each."""
    order = _content_order(hashes, targets)
    strata = _strata(targets[order])
    before, total = _standing(strata, np.ones(len(order), np.int64))
    return order[np.argsort(before / total, kind="stable")]


def carve(hashes: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """Mark about ``count`` rows to set aside, in proportion by class.

    Equal signals stay together, and every class keeps a signal.
    """
    order = _content_order(hashes, targets)
    groups, first, sizes = np.unique(hashes[order], return_index=True, return_counts=True)
    strata = _strata(targets[order])[first]
    before, total = _standing(strata, sizes)
    queue = np.argsort((before + sizes / 2) / total, kind="stable")
    if targets.ndim == 1:
        queue = queue[(before + sizes < total)[queue]]
    chosen, room = [], count
    for group in queue:
        if room <= 0:
            break
        if sizes[group] <= room:
            chosen.append(group)
            room -= sizes[group]
    return np.isin(hashes, groups[chosen or queue[:1]])


def _content_order(hashes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.lexsort((*np.atleast_2d(targets.T), hashes))


def _strata(targets: np.ndarray) -> np.ndarray:
    """The class, or for regression the tenth of the first target's range of ranks."""
    if targets.ndim == 1 or not len(targets):
        return targets.ravel()
    return np.searchsorted(np.quantile(targets[:, 0], _QUANTILES), targets[:, 0])


def _standing(strata: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each item, the rows of its stratum that come before it, and the rows of its stratum in all."""
    by_stratum = np.argsort(strata, kind="stable")
    _, starts, members = np.unique(strata[by_stratum], return_index=True, return_counts=True)
    running = np.concatenate([[0], np.cumsum(sizes[by_stratum])])
    before, total = np.empty_like(sizes), np.empty_like(sizes)
    before[by_stratum] = running[:-1] - running[starts].repeat(members)
    total[by_stratum] = (running[starts + members] - running[starts]).repeat(members)
    return before, total
