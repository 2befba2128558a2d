"""What either kind of audit gathers, before any attack runs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from miaudit.arrays import Floats
from miaudit.auditing.evidence import Evidence
from miaudit.auditing.threads import in_threads
from miaudit.auditing.truth import Truth
from miaudit.store.files import checksum


@dataclass(frozen=True)
class Case:
    evidence: Evidence
    truth: Truth
    attacks: tuple[str, ...]
    class_names: list[str]
    model: str
    """Its kind."""
    target_size: int
    reference_sizes: list[int]
    recipe: str = "your score tables"
    """What the references are."""
    stands_in: bool = False
    features: Floats | None = None
    """Of the first candidates, for the blind control."""
    feature_names: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    hashes: dict[str, Any] = field(default_factory=dict)


def file_hashes(sources: Mapping[str, Any]) -> dict[str, str]:
    paths = {
        name: Path(each) for name, each in sources.items() if isinstance(each, str | os.PathLike)
    }
    files = {f"{name} (SHA-256)": path for name, path in paths.items() if path.is_file()}
    return dict(zip(files, in_threads(checksum, files.values()), strict=True))
