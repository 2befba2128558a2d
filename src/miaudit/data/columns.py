"""Matching the column names and values that people type."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from miaudit.errors import AuditError, unknown


def plain(text: str) -> str:
    """The text without differences of case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def plain_name(name: str) -> str:
    return plain(name.replace("_", " ").replace("-", " "))


def find_column(wanted: str, names: Sequence[str], path: Path | str) -> str:
    matches = [name for name in names if plain_name(name) == plain_name(wanted)]
    if not matches:
        raise AuditError(f"{path}: {unknown('column', wanted, names)}")
    if len(matches) > 1 and matches.count(wanted) != 1:
        raise AuditError(
            f"{path}: {len(matches)} columns are named '{wanted}'. Rename all but one."
        )
    return wanted if wanted in matches else matches[0]
