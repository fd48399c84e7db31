"""One folder of images for each class, inside train, val and test folders or not."""

from functools import partial
from pathlib import Path

from trainables.data.files import listing, walk
from trainables.data.images import image_rows
from trainables.data.messages import counted, some
from trainables.data.origin import Origin, Part, split_named
from trainables.data.settings import DatasetSettings
from trainables.errors import InputError


def unwrapped(folder: Path) -> Path:
    """Step through the lone folders that unpacking an archive puts around the data."""
    found = listing(str(folder))
    if len(found.folders) != 1 or found.images or split_named(Path(found.folders[0]).name):
        return folder
    inner = Path(found.folders[0])
    return folder if listing(str(inner)).images or inner.is_symlink() else unwrapped(inner)


def open_folders(root: Path, settings: DatasetSettings) -> Origin:
    top = listing(str(root))
    homes = _split_folders(root, top.folders)
    skipped = [] if homes["train"] == str(root) else top.images + top.others + top.folders
    skipped = [path for path in skipped if path not in homes.values()]
    parts: dict[str, Part] = {}
    files: dict[str, list[str]] = {}
    notes = []
    for split, home in homes.items():
        if split == "unlabelled":
            found = walk(home)
            images, labels, left = found.images, [""] * len(found.images), found.others
        else:
            images, labels, left = _classes(home, set(homes.values()))
        skipped += left
        if images:
            files[split] = images
            parts[split] = partial(image_rows, images, labels, images, home, settings)
        elif split == "train":
            holds = f" It holds {some([Path(path).name for path in left])}." if left else ""
            raise InputError(
                f"{home} has no class folders with images.{holds} Put each class's images in a folder of its name, "
                "or give a .csv, .npz or .mat file itself as data."
            )
        elif split != "unlabelled":
            notes.append(f"{home} has no class folders with images, so a {split} split is set aside from training.")
    if skipped:
        notes.append(f"Skipped {counted(len(skipped), 'path')} (no image in a class folder): {some(skipped, 10)}.")
    test_files = files.pop("test", [])
    return Origin(str(root), parts, [file for images in files.values() for file in images], test_files, notes)


def open_images(root: Path, settings: DatasetSettings) -> Origin:
    """A folder of images with no classes."""
    images = walk(str(root)).images
    part = partial(image_rows, images, [""] * len(images), images, str(root), settings)
    return Origin(str(root), {"train": part}, images, labelled=False)


def _split_folders(root: Path, folders: list[str]) -> dict[str, str]:
    homes: dict[str, str] = {}
    for folder in folders:
        if (split := split_named(Path(folder).name)) and homes.setdefault(split, folder) != folder:
            raise InputError(f"{homes[split]} and {folder} are both the {split} split. Merge them or remove one.")
    if "train" not in homes and (held_out := homes.get("validation") or homes.get("test")):
        raise InputError(
            f"{held_out} is named like a split, but {root} has no train folder. "
            "Move the class folders into one; a class may have any name there."
        )
    return {"train": str(root)} | homes


def _classes(home: str, homes: set[str]) -> tuple[list[str], list[str], list[str]]:
    """Images, their labels, and the paths that are left over."""
    top = listing(home)
    images, labels, left = [], [], top.images + top.others
    for folder in top.folders:
        if folder in homes:
            continue
        found, name = walk(folder), Path(folder).name
        # With data=. the output folder lies among the classes, and its contact sheets would make it one.
        if any(Path(inner).match("cache/decoded") for inner in found.folders):
            left.append(folder)
            continue
        splits = [inner for inner in found.folders if split_named(Path(inner).name) in ("train", "validation", "test")]
        if splits or split_named(name) == "unlabelled":
            raise InputError(
                f"{(splits or [folder])[0]} is named like a split, but lies among the classes. "
                "Put the splits outermost: train/CLASS/…, test/CLASS/…, unlabelled/…."
            )
        images += found.images
        labels += [name] * len(found.images)
        left += found.others if found.images else [folder]
    return images, labels, left
