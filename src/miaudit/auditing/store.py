"""Where an audit keeps its entries, inside `private/`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from miaudit.errors import AuditError
from miaudit.store.entries import Shelf, Store


@dataclass(frozen=True)
class AuditStore(Store):
    """`root` lasts until the audit ends. The entries in `kept` go beside it, for later audits."""

    kept: set[str] = field(default_factory=set, compare=False)

    @property
    def lasting(self) -> Store:
        return Store(self.root.with_name("store"))

    def folder(self, shelf: Shelf, key: str) -> Path:
        return self.lasting.folder(shelf, key) if key in self.kept else super().folder(shelf, key)


@contextmanager
def audit_store(out: Path) -> Iterator[AuditStore]:
    """Its root outlives the block only if that is interrupted, so that the audit can resume.

    After an error in the input the user will change something, perhaps the training function.
    """
    store = AuditStore(out / "private/unfinished")
    try:
        yield store
    except AuditError:
        shutil.rmtree(store.root, ignore_errors=True)
        raise
    shutil.rmtree(store.root, ignore_errors=True)
