"""Reusing the data sets that an earlier release stored, and with them all its models.

A model's key holds its data's, and that holds a digest of the reader's code. A new reader gives
most files the same records as the old one did, but not all, so the records are compared.
"""

from contextlib import suppress

import numpy as np

from miaudit.errors import AuditError
from miaudit.specs import DataSpec
from miaudit.store.entries import Store
from miaudit.store.keys import make_key

# Each reader's digest in release 0.2.0.
RELEASED_READERS = {
    "miaudit.data.tables:read_table": "326049b84248953f35d0",
    "miaudit.data.images:read_images": "e47ede9943fb0c1691ab",
}
LATER_SETTINGS = {"sheet", "task"}


def released_key(
    store: Store, spec: DataSpec, reader: str, settings: dict[str, object]
) -> str | None:
    """The key under which an earlier release stored the records that `spec` gives, if one did."""
    if reader not in RELEASED_READERS or store.has("data", spec.key):
        return None
    settings = {name: value for name, value in settings.items() if name not in LATER_SETTINGS}
    checksums = list(spec.local_files.values())
    key = make_key("data", checksums, settings, reader, RELEASED_READERS[reader])
    return key if store.has("data", key) and _holds_the_same(store, key, spec) else None


def _holds_the_same(store: Store, key: str, spec: DataSpec) -> bool:
    from miaudit.data.stage import read_local

    with suppress(AuditError):  # the job that loads the file reports it
        dataset, folder = read_local(spec), store.folder("data", key)
        return (
            list(map(list, dataset.one_hot)) == store.facts("data", key)["one_hot"]
            and np.array_equal(dataset.labels, np.load(folder / "labels.npy"))
            and np.array_equal(dataset.inputs, np.load(folder / "inputs.npy"))
        )
    return False
