"""Matching the column names that people type."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from miaudit.errors import AuditError, unknown

LABEL_NAMES = ("y", "label", "labels", "target", "targets", "arr 1")


def plain_text(text: str) -> str:
    """Return the text without differences of case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def plain_name(name: str) -> str:
    """Return a column's name as plain text, with underscores and hyphens as spaces."""
    return plain_text(name.replace("_", " ").replace("-", " "))


def find_column(wanted: str, names: Sequence[str], source: Path | str, what: str = "column") -> str:
    """Return the one of `names` that `wanted` stands for. An exact match comes first."""
    if names.count(wanted) == 1:
        return wanted
    matches = [name for name in names if plain_name(name) == plain_name(wanted)]
    if not matches:
        raise AuditError(f"{source}: {unknown(what, wanted, names)}")
    if len(matches) > 1:
        raise AuditError(f"{source}: several {what}s are named '{wanted}'. Rename all but one.")
    return matches[0]


def find_columns(wanted: Sequence[str], names: Sequence[str], source: Path | str) -> list[str]:
    """Apply `find_column` to each wanted name, quickly where a wide table has them as they are."""
    present = set(names)
    return [name if name in present else find_column(name, names, source) for name in wanted]


def label_names(label: str | None, names: Sequence[str]) -> list[str]:
    """Split `a,b,c` into the label columns' names, unless one of `names` is all of it."""
    if label and plain_name(label) in map(plain_name, names):
        return [label]
    parts = [part.strip() for part in (label or "").split(",") if part.strip()]
    if len(set(map(plain_name, parts))) < len(parts):
        raise AuditError(f"The label '{label}' names a column twice.")
    return parts
