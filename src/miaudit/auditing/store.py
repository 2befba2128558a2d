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
    """A store whose entries last until the audit ends, except for the keys in `kept`."""

    kept: set[str] = field(default_factory=set, compare=False)

    @property
    def lasting(self) -> Store:
        """The store of the entries that later audits reuse."""
        return Store(self.root.with_name("store"))

    @property
    def jobs_folder(self) -> Path:
        """Where cluster jobs run. Their logs stay here after a failure, until the next audit."""
        return self.root.with_name("jobs")

    def folder(self, shelf: Shelf, key: str) -> Path:
        return self.lasting.folder(shelf, key) if key in self.kept else super().folder(shelf, key)


@contextmanager
def audit_store(out: Path) -> Iterator[AuditStore]:
    """Yield an audit's store, and delete its temporary entries afterwards.

    They stay after an interruption, so that the audit can resume. They do not after an AuditError,
    because the user will then change something, perhaps the training function.
    """
    store = AuditStore(out.absolute() / "private/unfinished")
    shutil.rmtree(store.jobs_folder, ignore_errors=True)
    try:
        yield store
    except AuditError:
        shutil.rmtree(store.root, ignore_errors=True)
        raise
    shutil.rmtree(store.root, ignore_errors=True)
    shutil.rmtree(store.jobs_folder, ignore_errors=True)
