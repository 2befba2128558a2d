"""Rules for labels that studies and audits share. Labels are compared as exact text."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from miaudit.arrays import Ints, Mask
from miaudit.data.cells import MISSING
from miaudit.data.columns import plain
from miaudit.data.spelling import loosely


def are_numbers(labels: Sequence[str]) -> bool:
    return all(isinstance(loosely(label), Decimal) for label in labels)


def are_markers(labels: Sequence[str]) -> Mask:
    """Which labels are also common marks of a missing value. "None" is too common a class."""
    return np.array([plain(label) in MISSING - {"none"} for label in labels], bool)


def are_missing(labels: Sequence[str], counts: Ints) -> Mask:
    """Which labels mark a missing value, where no model names the classes.

    A marker such as "NA" is a class if it stands among words, about as often as one of them.
    """
    markers = are_markers(labels)
    if are_numbers([label for label, marker in zip(labels, markers, strict=True) if not marker]):
        return markers
    is_blank = np.array([not label.strip() for label in labels])
    return is_blank | (markers & (counts <= max(1, counts[~markers].min() // 4)))


def class_names(labels: Sequence[str]) -> list[str]:
    """Distinct labels as reports show them. Whole numbers read the same as integers or floats."""
    names = [label.strip() for label in labels]
    if all(name.endswith(".0") for name in names):
        names = [name.removesuffix(".0") for name in names]
    return names if len(set(names)) == len(names) else list(labels)
