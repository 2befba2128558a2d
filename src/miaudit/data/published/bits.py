"""Location, Purchase-100 and Texas-100: tables of bits, as Shokri et al. published them."""

import tarfile
from pathlib import Path

import numpy as np

from miaudit.arrays import Array
from miaudit.data.dataset import Dataset


def read_location(paths: list[Path]) -> Dataset:
    return _label_first(_read_member(paths[0], "bangkok"))


def read_purchase(paths: list[Path]) -> Dataset:
    return _label_first(_read_member(paths[0], "dataset_purchase"))


def read_texas(paths: list[Path]) -> Dataset:
    features, labels = (_read_member(paths[0], f"texas/100/{name}") for name in ("feats", "labels"))
    return Dataset.labelled(features, labels[:, 0])


def _label_first(table: Array) -> Dataset:
    return Dataset.labelled(table[:, 1:], table[:, 0])


def _read_member(path: Path, name: str) -> Array:
    with tarfile.open(path) as archive:
        file = archive.extractfile(next(m for m in archive if m.name.removeprefix("./") == name))
        assert file is not None
        return np.loadtxt(file, np.uint8, delimiter=",", quotechar='"', ndmin=2)
