"""Finding a table's column of texts or of image paths, for a model that names no columns."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from miaudit.config.audit import AuditSettings
from miaudit.data.cells import TextColumn
from miaudit.data.columns import find_column, find_columns, plain_name
from miaudit.data.images import image_suffixes
from miaudit.errors import AuditError
from miaudit.models.base import Expectation


def narrowed(
    frame: pd.DataFrame, source: Path | str, settings: AuditSettings, expects: Expectation
) -> Expectation:
    """Return what the model expects of this table. Of texts or images, it takes only those."""
    if image := image_column(frame, source, settings, expects):
        return Expectation((image,), text_columns=(image,))
    if not (settings.text or expects.takes_text):
        return expects
    if expects.columns or expects.numbers_only:
        raise AuditError("--text is for a model that takes texts alone. Leave it out.")
    chosen = find_columns(settings.text, list(frame), source) or _word_columns(frame, settings)
    if len(chosen) != 1 and not settings.text:
        raise AuditError(
            f"{source} has {len(chosen)} columns of words: {chosen}. Name the one that the model "
            "reads with --text COLUMN, or a pair with --text A,B."
        )
    return replace(expects, columns=tuple(chosen), text_columns=tuple(chosen))


def image_column(
    frame: pd.DataFrame, source: Path | str, settings: AuditSettings, expects: Expectation
) -> str | None:
    """Return the column of image paths: --image, or else one that the model could not take."""
    if settings.image:
        return find_column(settings.image, list(frame), source)
    if expects.columns or not expects.numbers_only or frame.empty:
        return None
    suffixes = image_suffixes()
    firsts = {name: str(frame[name].iloc[0]) for name in _unclaimed(frame, settings)}
    found = [name for name, cell in firsts.items() if Path(cell).suffix.lower() in suffixes]
    if len(found) > 1:
        raise AuditError(f"{source} has image paths in {found}. Name one with --image COLUMN.")
    return next(iter(found), None)


def _word_columns(frame: pd.DataFrame, settings: AuditSettings) -> list[str]:
    names = [name for name in _unclaimed(frame, settings) if frame[name].dtype.kind == "O"]
    return names if len(names) == 1 else [n for n in names if not TextColumn(frame[n]).is_numeric]


def _unclaimed(frame: pd.DataFrame, settings: AuditSettings) -> list[str]:
    """Return the columns that no option names."""
    named = (settings.label, settings.group, settings.weight, *settings.id_columns, *settings.drop)
    claimed = {plain_name(name) for name in named if name}
    return [name for name in frame if plain_name(name) not in claimed]
