"""Fetches the files of a named data set through torchvision, if they are not there yet."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from trainables.errors import InputError

# The binary editions: the ones that torchvision's CIFAR classes read are pickles.
_CIFAR = {
    "cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530",
    "cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8",
}


def ensure(family: str, files: Sequence[str], folder: Path, *, download: bool) -> None:
    """Return once the folder holds the files. Those that the user put there are taken as they are."""
    missing = [file for file in files if not (folder / file).exists()]
    if not missing:
        return
    by_hand = f"put {', '.join(missing)} in {folder}"
    if not download:
        raise InputError(
            f"{family} is not downloaded yet. Run `mclsearch check` on it with the same out, or {by_hand}."
        )
    # A download that is cut short must not be taken for the file next time.
    partial = folder / ".partial"
    for file in missing:
        address, md5 = _address(family, file)
        try:
            _fetch(address, partial, file, md5)
            (partial / file).replace(folder / file)
        except Exception as error:  # Sockets, HTTP, checksums and Google Drive each fail in their own way.
            raise InputError(
                f"{family} could not be downloaded from {address}: {str(error).rstrip('.')}. "
                f"Fetch it elsewhere and {by_hand}."
            ) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def _address(family: str, file: str) -> tuple[str, str]:
    from torchvision import datasets

    if family == "celeba":
        drive = "https://drive.google.com/file/d/"
        return next((drive + key, md5) for key, md5, name in datasets.CelebA.file_list if name == file)
    if family == "svhn":
        return next((url, md5) for url, name, md5 in datasets.SVHN.split_list.values() if name == file)
    if file in _CIFAR:
        return f"{datasets.CIFAR10.url.rpartition('/')[0]}/{file}", _CIFAR[file]
    kind = datasets.MNIST if family == "mnist" else datasets.FashionMNIST
    return kind.mirrors[0] + file, dict(kind.resources)[file]


def _fetch(address: str, folder: Path, file: str, md5: str) -> None:
    from torchvision.datasets import utils

    utils.download_url(address, str(folder), file, md5)
