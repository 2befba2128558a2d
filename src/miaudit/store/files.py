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
    """An unused name on the same file system, so that a rename onto `path` is atomic."""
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
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def checksum(path: Path, algorithm: str = "sha256") -> str:
    """The file's digest by a hashlib algorithm, or by `git`: the SHA-1 of it as a git blob."""
    header = b""
    if algorithm == "git":
        algorithm, header = "sha1", f"blob {path.stat().st_size}\0".encode()
    digest = hashlib.new(algorithm, header, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def file_hashes(sources: Mapping[str, Any]) -> dict[str, str]:
    """The checksum of each source that is the path of a file."""
    paths = {n: Path(each) for n, each in sources.items() if isinstance(each, str | os.PathLike)}
    files = {f"{name} (SHA-256)": path for name, path in paths.items() if path.is_file()}
    return dict(zip(files, in_threads(checksum, files.values()), strict=True))
