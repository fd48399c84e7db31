"""Splits a label map by region, so that patches of different splits share no pixel."""

import numpy as np

_TRIES = 48


def split_regions(label_map: np.ndarray, patch: int, shares: dict[str, float], seed: int) -> dict[str, np.ndarray]:
    """Masks of patch centres for "train" and for each split in ``shares``. Label 0 is no class.

    Each held-out split takes one end of every class, and the centres whose patches would overlap it are given up.
    Of several directions for those ends, the one that keeps the most classes, then the most pixels, wins.
    """
    generator = np.random.default_rng(seed)
    classes = np.unique(label_map[label_map > 0])
    tries = []
    for attempt in range(_TRIES):
        # One direction for all suits classes that lie side by side; a direction for each suits scattered ones.
        angles = generator.uniform(0, 2 * np.pi, (len(shares), len(classes) if attempt % 2 else 1))
        masks = _cut(label_map, classes, patch, shares, np.broadcast_to(angles, (len(shares), len(classes))))
        counts = np.array([[(label_map[mask] == label).sum() for label in classes] for mask in masks.values()])
        tries.append((((counts[0] > 0).sum(), (counts > 0).sum(), np.log1p(counts).sum()), masks))
    return max(tries, key=lambda scored: scored[0])[1]


def _cut(
    label_map: np.ndarray, classes: np.ndarray, patch: int, shares: dict[str, float], angles: np.ndarray
) -> dict[str, np.ndarray]:
    from scipy.ndimage import maximum_filter

    free, masks = label_map > 0, {}
    for (split, share), split_angles in zip(shares.items(), angles, strict=True):
        mask = np.zeros_like(free)
        for label, angle in zip(classes, split_angles, strict=True):
            members = label_map == label
            rows, columns = np.nonzero(members & free)
            end = np.argsort(rows * np.sin(angle) + columns * np.cos(angle), kind="stable")
            taken = end[: max(1, round(share * members.sum()))]
            mask[rows[taken], columns[taken]] = True
        masks[split] = mask
        free = free & ~maximum_filter(mask, size=2 * patch - 1, mode="constant")
    return {"train": free} | masks
