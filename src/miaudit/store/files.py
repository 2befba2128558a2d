"""Atomic writes and checksums of single files."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from miaudit.threads import in_threads

PARTIAL = ".partial-"


def scratch_beside(path: Path) -> Path:
    """Return an unused path in the same folder, so that a rename onto `path` is atomic."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"{PARTIAL}{uuid.uuid4().hex}-{path.name}")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block succeeds."""
    scratch = scratch_beside(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def checksum(path: Path, algorithm: str = "sha256") -> str:
    """Return the file's digest by a hashlib algorithm, or by `git`: its SHA-1 as a git blob."""
    header = b""
    if algorithm == "git":
        algorithm = "sha1"
        header = f"blob {path.stat().st_size}\0".encode()
    digest = hashlib.new(algorithm, header, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def file_hashes(sources: Mapping[str, Any]) -> dict[str, str]:
    """Return the SHA-256 of each source that is a file's path, under a label for reports."""
    paths = {n: Path(each) for n, each in sources.items() if isinstance(each, str | os.PathLike)}
    files = {f"{name} (SHA-256)": path for name, path in paths.items() if path.is_file()}
    return dict(zip(files, in_threads(checksum, files.values()), strict=True))
