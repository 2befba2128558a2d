"""Reusing users' data files as release 0.2.0 stored them, and with them all their models.

A model's key holds its data's, and that holds a digest of the reader's code. Today's readers give
most files the same records as that release's did, but not all, so the records are compared.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from miaudit.config.tasks import DEFAULT_TASK
from miaudit.data.catalog import reader_of
from miaudit.errors import AuditError
from miaudit.pipeline.digests import reader_code
from miaudit.specs import DataSpec, Spec
from miaudit.store.entries import Store
from miaudit.store.keys import make_key

# Each reader's digests in release 0.2.0. The second is under early versions of Python 3.12.
RELEASED_READERS = {
    "miaudit.data.tables:read_table": ("326049b84248953f35d0", "34639dc780ea639e89e8"),
    "miaudit.data.images:read_images": ("e47ede9943fb0c1691ab", "815f27f84e22c2f309c4"),
}
# The settings of a file that were in its key.
RELEASED_SETTINGS = {
    "kind",
    "label",
    "drop",
    "categorical",
    "columns",
    "decimal",
    "encoding",
    "image",
}


def released_key(store: Store, spec: DataSpec) -> str | None:
    """Return the key under which release 0.2.0 stored the records that `spec` gives, if it did."""
    if store.has("data", spec.key):
        return None
    for key in _released_keys(spec):
        if store.has("data", key) and _has_same_records(store, key, spec):
            return key
    return None


def remember_comparisons(store: Store, specs: Iterable[Spec]) -> None:
    """Mark the data sets that a plan reuses, so that later plans need not read their files.

    Planning writes nothing, so a run calls this when it starts.
    """
    for spec in specs:
        if isinstance(spec, DataSpec) and spec.key in _released_keys(spec):
            _marker(store, spec.key, spec).touch()


def _released_keys(spec: DataSpec) -> list[str]:
    if not spec.local_files or getattr(spec.file, "person", None):  # that release had no people
        return []
    settings = spec.file.model_dump(include=RELEASED_SETTINGS) if spec.file else {}
    checksums = list(spec.local_files.values())
    reader = _reader(spec)
    digests = RELEASED_READERS.get(reader, ())
    return [make_key("data", checksums, settings, reader, digest) for digest in digests]


def _has_same_records(store: Store, key: str, spec: DataSpec) -> bool:
    if _marker(store, key, spec).exists():
        return True
    from miaudit.data.stage import read_local

    with suppress(AuditError):  # the job that loads the file reports it
        dataset, folder = read_local(spec), store.folder("data", key)
        return (
            dataset.task == DEFAULT_TASK
            and list(map(list, dataset.one_hot)) == store.facts("data", key)["one_hot"]
            and np.array_equal(dataset.labels, np.load(folder / "labels.npy"))
            and np.array_equal(dataset.inputs, np.load(folder / "inputs.npy", mmap_mode="r"))
        )
    return False


def _marker(store: Store, key: str, spec: DataSpec) -> Path:
    """An empty file in the entry `key`, which says that today's reader gives the same records."""
    settings = spec.file.model_dump(exclude={"path"}) if spec.file else {}
    return store.folder("data", key) / f"same-as-{make_key(settings, reader_code(_reader(spec)))}"


def _reader(spec: DataSpec) -> str:
    return reader_of(spec.name, spec.file, list(spec.local_files))
