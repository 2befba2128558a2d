"""The store: a folder for each result, named by its key and guarded by checksums."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from miaudit.errors import AuditError
from miaudit.store.files import checksum, scratch_beside

Shelf = Literal[
    "data", "splits", "membership", "models", "queries", "scores", "attacks", "evaluations"
]

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class _DamagedError(AuditError):
    pass


def check_format(found: object, supported: int, what: object) -> None:
    """Raise an error if `what` has a format version that this release cannot read."""
    if str(found) != str(supported):
        raise AuditError(
            f"{what} has format version {found}, and this release reads version {supported}. "
            "Upgrade miaudit."
        )


@dataclass
class Draft:
    """An entry being written. `facts` go into its manifest."""

    folder: Path
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Store:
    """Results under `root`, as `shelf/key/` folders. A shelf is one kind of result."""

    root: Path
    _held: dict[tuple[Shelf, str], tuple[Any, dict[str, Any]]] = field(
        default_factory=dict, compare=False, repr=False
    )

    def hold(self, shelf: Shelf, key: str, value: object, facts: dict[str, Any]) -> None:
        """Keep an entry in memory, such as a user's live model, which no file could hold."""
        self._held[shelf, key] = value, facts

    def held(self, shelf: Shelf, key: str) -> Any:
        """Return the value that `hold` keeps in memory, or None."""
        return self._held.get((shelf, key), (None,))[0]

    def release(self, shelf: Shelf, key: str) -> None:
        """Drop the value that `hold` keeps in memory."""
        self._held.pop((shelf, key), None)

    def folder(self, shelf: Shelf, key: str) -> Path:
        return self.root / shelf / key

    def checkpoint(self, key: str) -> Path:
        """Return the path of a training checkpoint."""
        return self.root / "checkpoints" / f"{key}.safetensors"

    def has(self, shelf: Shelf, key: str) -> bool:
        """Return whether the entry is complete, by its files' sizes. `file` compares checksums."""
        if (shelf, key) in self._held:
            return True
        folder = self.folder(shelf, key)
        try:
            files = self._manifest(folder)["files"]
            return all((folder / name).stat().st_size == files[name]["bytes"] for name in files)
        except (FileNotFoundError, ValueError, KeyError):
            return False

    def is_intact(self, shelf: Shelf, key: str) -> bool:
        """Return whether the entry's checksums match. A corrupt entry is discarded."""
        try:
            names = self._checked_manifest(shelf, key)["files"]
            return all(self.file(shelf, key, name) for name in names)
        except _DamagedError:
            return False

    def facts(self, shelf: Shelf, key: str) -> dict[str, Any]:
        """Return the metadata in the entry's manifest."""
        if held := self._held.get((shelf, key)):
            return held[1]
        return self._checked_manifest(shelf, key)["facts"]

    def file(self, shelf: Shelf, key: str, name: str) -> Path:
        """Return the path of one of the entry's files, after verifying its checksum."""
        expected = self._checked_manifest(shelf, key)["files"][name]["sha256"]
        path = self.folder(shelf, key) / name
        if checksum(path) != expected:
            self.discard(shelf, key)
            raise _DamagedError(f"{path} is corrupt. Run again, and it will be made anew.")
        return path

    def discard(self, shelf: Shelf, key: str) -> None:
        """Delete the manifest, so that the next run makes the entry again. Its files stay."""
        (self.folder(shelf, key) / MANIFEST).unlink(missing_ok=True)

    @contextmanager
    def create(self, shelf: Shelf, key: str) -> Iterator[Draft]:
        """Write an entry atomically. Its fact `seconds` defaults to the time in the block."""
        folder = self.folder(shelf, key)
        draft = Draft(scratch_beside(folder))
        draft.folder.mkdir()
        started = time.perf_counter()
        try:
            yield draft
            draft.facts.setdefault("seconds", time.perf_counter() - started)
            files = {
                path.name: {"bytes": path.stat().st_size, "sha256": checksum(path)}
                for path in draft.folder.iterdir()
            }
            manifest = {"format_version": FORMAT_VERSION, "files": files, "facts": draft.facts}
            (draft.folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
            self._install(draft.folder, shelf, key)
        finally:
            shutil.rmtree(draft.folder, ignore_errors=True)

    def _install(self, draft: Path, shelf: Shelf, key: str) -> None:
        """Move a draft into place, unless another process has made the entry first."""
        folder = self.folder(shelf, key)
        if folder.exists() and not self.has(shelf, key):
            shutil.rmtree(folder, ignore_errors=True)
        try:
            draft.rename(folder)
        except OSError:
            if not self.has(shelf, key):
                raise

    def _manifest(self, folder: Path) -> dict[str, Any]:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        check_format(manifest["format_version"], FORMAT_VERSION, folder)
        return manifest

    def _checked_manifest(self, shelf: Shelf, key: str) -> dict[str, Any]:
        folder = self.folder(shelf, key)
        if not self.has(shelf, key):
            raise _DamagedError(
                f"{folder} is missing or damaged. Run again, and it will be made anew."
            )
        return self._manifest(folder)
