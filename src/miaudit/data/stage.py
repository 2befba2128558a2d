"""The first two stages: load a data set, and split it."""

import logging
from pathlib import Path
from pkgutil import resolve_name

from miaudit.config.data import ImageFiles, TableFile, TextFile
from miaudit.data.catalog import CATALOG, reader_of
from miaudit.data.dataset import Dataset, save_dataset
from miaudit.data.membership import draw_membership
from miaudit.data.splits import make_split
from miaudit.errors import AuditError
from miaudit.specs import DataSpec, SplitSpec
from miaudit.store.entries import Store
from miaudit.store.files import checksum

log = logging.getLogger(__name__)


def load(store: Store, spec: DataSpec, data_dir: Path) -> None:
    """Read a data set into the store, unless it is there."""
    if store.has("data", spec.key):
        return
    dataset = read_local(spec) if spec.local_files else _read_published(spec.name, data_dir)
    for path, planned in spec.local_files.items():
        if checksum(path) != planned:
            raise AuditError(f"{path} changed during the run. Run again.")
    save_dataset(store, spec.key, dataset)
    classes = f" in {len(dataset.class_names)} classes" if dataset.class_names else ""
    log.info(f"{spec.name}: {len(dataset.labels)} records of shape {dataset.record_shape}{classes}")


def split(store: Store, spec: SplitSpec) -> None:
    """Store a split's pools and its membership, unless they are there."""
    if not store.has("splits", spec.key):
        make_split(store, spec)
    if not store.has("membership", spec.key):
        draw_membership(store, spec)
    facts = store.facts("splits", spec.key)
    log.debug("The target trains on %d records", facts["size"])
    if facts["duplicates"]:
        fate = "left out" if spec.settings.duplicates == "drop" else "kept, on either side"
        log.warning(
            "%d records repeat an earlier one's input, and are %s", facts["duplicates"], fate
        )


def read_local(spec: DataSpec) -> Dataset:
    """Read a data set whose files need no download."""
    paths = list(spec.local_files)
    read = resolve_name(reader_of(spec.name, spec.file, paths))
    if isinstance(spec.file, TableFile | TextFile):
        return read(spec.file)
    if isinstance(spec.file, ImageFiles):
        return read(paths, spec.file.label, spec.file.image)
    return read(paths)


def _read_published(name: str, data_dir: Path) -> Dataset:
    from miaudit.data.download import fetch  # only this path needs pooch

    published = CATALOG[name]
    folder = data_dir / (published.folder or name)
    return resolve_name(published.reader)([fetch(each, folder) for each in published.downloads])
