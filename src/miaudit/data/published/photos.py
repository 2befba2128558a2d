"""CIFAR-10, CIFAR-100, CINIC-10 and SVHN, with their published splits pooled."""

import pickle
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image
from scipy.io import loadmat

from miaudit.data.dataset import Dataset


class _ArraysOnly(pickle.Unpickler):
    """An unpickler for CIFAR's batches that builds NumPy arrays and no other object."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in {"_reconstruct", "ndarray", "dtype"}:
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        raise pickle.UnpicklingError(f"{module}.{name} has no place in CIFAR's archive")


def read_cifar(paths: list[Path]) -> Dataset:
    files = _members(paths[0], r"(.*/)?(data_batch_\d|test_batch|train|test)")
    by_name = {name: _ArraysOnly(file, encoding="latin1").load() for name, file in files}
    batches = [by_name[name] for name in sorted(by_name)]
    pixels = np.concatenate([batch["data"] for batch in batches])
    labels = np.concatenate([batch.get("fine_labels") or batch["labels"] for batch in batches])
    return Dataset.labelled(pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels)


def read_cinic(paths: list[Path]) -> Dataset:
    return _read_cinic(paths[0], r"[^/]+")


def read_cinic_imagenet(paths: list[Path]) -> Dataset:
    """Read CINIC-10 without the images that it took from CIFAR-10."""
    return _read_cinic(paths[0], r"(?!cifar10-)[^/]+")


def read_svhn(paths: list[Path]) -> Dataset:
    parts = [loadmat(path) for path in paths]
    pixels = np.concatenate([part["X"].transpose(3, 0, 1, 2) for part in parts])
    digits = np.concatenate([part["y"][:, 0] for part in parts]) % 10  # 0 is published as 10
    return Dataset.labelled(pixels, digits)


def _read_cinic(path: Path, stem: str) -> Dataset:
    files = _members(path, rf"(.*/)?(train|valid|test)/[^/]+/(?!\.){stem}\.png")
    images = {name: np.asarray(Image.open(file).convert("RGB")) for name, file in files}
    names = sorted(images)
    # The folders' alphabetical order is CIFAR-10's numbering.
    _, labels = np.unique([name.split("/")[-2] for name in names], return_inverse=True)
    return Dataset.labelled(np.stack([images[name] for name in names]), labels)


def _members(path: Path, pattern: str) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(path) as archive:
        for member in archive:
            if re.fullmatch(pattern, member.name) and (file := archive.extractfile(member)):
                yield member.name, file
