"""Turning labels into classes: the rules of studies and audits. Labels are compared as text."""

import logging
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import compress

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Ints, Mask
from miaudit.data.cells import MISSING
from miaudit.data.columns import plain_text
from miaudit.data.dataset import MAX_CLASSES, check_class_count
from miaudit.data.spelling import as_text, loosely
from miaudit.errors import AuditError

log = logging.getLogger(__name__)

MAX_SPELLINGS = 4 * MAX_CLASSES  # before those of one class are merged
REMOVE_UNLABELLED = "Remove such rows, and any totals or notes under the table."


def distinct_labels(labels: Array | pd.Series) -> tuple[Ints, list[str]]:
    """Return each record's index into the distinct labels, and those labels as exact text."""
    codes, values = pd.factorize(labels, use_na_sentinel=False)
    return codes, list(map(as_text, values))


def read_classes(column: pd.Series, markers_are_classes: bool) -> tuple[Ints, tuple[str, ...]]:
    """Return each record's class and the classes' names, where no model names the classes."""
    codes, names = _merge_typos(*distinct_labels(column))
    blank = np.array(names) == ""
    missing = blank if markers_are_classes else are_missing(names, np.bincount(codes))
    if (absent := missing[codes]).any():
        marker = names[codes[absent.argmax()]]
        hint = f" If '{marker}' is a class, list the column under `categorical`." if marker else ""
        raise AuditError(
            f"row {column.index[absent.argmax()]} has no label in '{column.name}' ({absent.sum()} "
            f"rows in all). {REMOVE_UNLABELLED}{hint}"
        )
    check_class_count(len(names), most=len(codes) // 2)
    spellings = Counter(map(loosely, names))
    if alike := [name for name in names if spellings[loosely(name)] > 1]:
        log.warning("Each of these labels is a class, although they look alike: %s", alike)
    if not markers_are_classes and (markers := list(compress(names, are_markers(names)))):
        log.warning("These labels are taken as classes, and not as missing: %s", markers)
    key = loosely if are_numbers(names) and not markers_are_classes else plain_text
    ordered = sorted(names, key=lambda name: (key(name), name))
    return pd.Index(ordered, object).get_indexer(names)[codes], tuple(class_names(ordered))


def _merge_typos(codes: Ints, labels: list[str]) -> tuple[Ints, list[str]]:
    """Merge labels that differ by spacing, a final full stop, or their case in a single record."""
    if len(labels) > MAX_SPELLINGS:
        check_class_count(len(labels))
    names = [" ".join(label.split()).removesuffix(".") for label in labels]
    counts = np.bincount(codes)
    commonest = {plain_text(names[i]): names[i] for i in np.argsort(counts, kind="stable")}
    for i in np.flatnonzero(counts == 1):
        names[i] = commonest[plain_text(names[i])]
    merged, distinct = pd.factorize(np.array(names, object))
    return merged[codes], list(distinct)


def are_numbers(labels: Sequence[str]) -> bool:
    return all(isinstance(loosely(label), Decimal) for label in labels)


def are_markers(labels: Sequence[str]) -> Mask:
    """Mark the labels that often stand for a missing value. "None" is too often a class."""
    return np.array([plain_text(label) in MISSING - {"none"} for label in labels], bool)


def are_missing(labels: Sequence[str], counts: Ints) -> Mask:
    """Mark the labels that stand for a missing value, where no model names the classes.

    A marker such as "NA" is a class if it stands among words, about as often as one of them.
    """
    markers = are_markers(labels)
    if are_numbers(list(compress(labels, ~markers))):
        return markers
    is_blank = np.array([not label.strip() for label in labels])
    return is_blank | (markers & (counts <= max(1, counts[~markers].min() // 4)))


def class_names(labels: Sequence[str]) -> list[str]:
    """Return distinct labels as reports show them: whole numbers without a final ".0"."""
    names = [label.strip() for label in labels]
    if all(name.endswith(".0") for name in names):
        names = [name.removesuffix(".0") for name in names]
    return names if len(set(names)) == len(names) else list(labels)
