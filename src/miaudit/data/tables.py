"""Users' tables, encoded as a matrix of features."""

import logging
from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Floats, Ints
from miaudit.config.data import TableFile
from miaudit.config.tasks import task_class
from miaudit.data.cells import Cells, TextColumn, decimal_mark
from miaudit.data.columns import find_column, plain, plain_name
from miaudit.data.dataset import MAX_CLASSES, Dataset
from miaudit.data.encoding import MAX_CATEGORIES, Encoding
from miaudit.data.labels import are_markers, are_missing, are_numbers, class_names
from miaudit.data.sheets import is_filled, read_cells
from miaudit.data.spelling import as_text, loosely
from miaudit.errors import AuditError

log = logging.getLogger(__name__)


def read_table(file: TableFile) -> Dataset:
    spelt = {plain_name(name) for name in (file.label, *file.categorical)}
    cells = read_cells(file, lambda name: plain_name(name) in spelt)
    frame, names = cells.frame, list(cells.frame)
    label = find_column(file.label, names, file.path)
    dropped = {label, *(find_column(name, names, file.path) for name in file.drop)}
    categorical = {find_column(name, names, file.path) for name in file.categorical}
    used = [name for name in names if name not in dropped and is_filled(frame[name]).any()]
    try:
        columns = _parsed(cells, used, categorical)
        if task_class(file.task).has_classes:
            labels, classes = _labels(frame[label], label in categorical)
        else:
            labels, classes = _standardised(_parsed(cells, [label], set())[label], label), ()
        if not columns:
            raise AuditError("There is no column besides the label.")
        tidy = pd.DataFrame({n: _feature(n, columns[n]) for n in sorted(columns, key=plain_name)})
        encoding = Encoding(tidy, MAX_CATEGORIES)
        dataset = Dataset(encoding.encode(tidy), labels, classes, encoding.one_hot, file.task)
        return (
            replace(dataset, labels=Dataset.labelled(dataset.inputs, labels).labels)
            if classes
            else dataset
        )
    except AuditError as error:
        raise AuditError(f"{file.path}: {error}") from None


def _parsed(cells: Cells, used: list[str], categorical: set[str]) -> dict[str, Floats | TextColumn]:
    """Each used column as numbers, NaN where missing, or as text."""
    frame = cells.frame
    texts = {
        name: TextColumn.of(frame[name])
        for name in used
        if name in categorical or not pd.api.types.is_numeric_dtype(frame[name])
    }
    numeric = {n: text for n, text in texts.items() if n not in categorical and text.is_numeric}
    mark = decimal_mark(numeric.values(), replace(cells, frame=frame[used]))
    numbers = {n: frame[n].to_numpy(float, na_value=np.nan) for n in used if n not in texts}
    return numbers | texts | {name: text.numbers(mark) for name, text in numeric.items()}


def _labels(column: pd.Series, markers_are_classes: bool) -> tuple[Ints, tuple[str, ...]]:
    """Each record's class, and the classes' names."""
    codes, names = _distinct_labels(column)
    blank = np.array(names) == ""
    missing = blank if markers_are_classes else are_missing(names, np.bincount(codes))
    if (absent := missing[codes]).any():
        marker = names[codes[absent.argmax()]]
        raise AuditError(
            f"row {column.index[absent.argmax()]} has no label in '{column.name}' ({absent.sum()} "
            "rows in all). Remove such rows, and any totals or notes under the table."
            + f" If '{marker}' is a class, list the column under `categorical`."
            * bool(marker)
        )
    if len(names) > max(2, len(codes) // 2):
        raise AuditError(f"Most values of '{column.name}' occur once, so they are not classes.")
    keys = Counter(map(loosely, names))
    if alike := [name for name in names if keys[loosely(name)] > 1]:
        log.warning("Each of these labels is a class, although they look alike: %s", alike)
    if not markers_are_classes and (markers := list(compress(names, are_markers(names)))):
        log.warning("These labels are taken as classes, and not as missing: %s", markers)
    key = loosely if are_numbers(names) and not markers_are_classes else plain
    order = sorted(range(len(names)), key=lambda i: (key(names[i]), names[i]))
    return np.argsort(order)[codes], tuple(class_names([names[i] for i in order]))


def _standardised(column: Floats | TextColumn, name: str) -> Array:
    if isinstance(column, TextColumn) or not (np.isfinite(column).all() and column.std()):
        raise AuditError(f"The label '{name}' should be a number in every row, and should vary.")
    return (column - column.mean()) / column.std()


def _distinct_labels(column: pd.Series) -> tuple[Ints, list[str]]:
    """Labels differ unless only by spacing, or by a full stop as in UCI Adult's test file."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    if len(values) > 4 * MAX_CLASSES:
        raise AuditError(f"'{column.name}' has {len(values):,} values, so they are not classes.")
    names = [" ".join(as_text(v).split()).removesuffix(".") for v in values]
    counts = np.bincount(codes)
    # One record makes no class, so another case in one record alone is a slip.
    usual = {plain(names[i]): names[i] for i in np.argsort(counts, kind="stable")}
    names = [usual[plain(name)] if n == 1 else name for name, n in zip(names, counts, strict=True)]
    merged, distinct = pd.factorize(np.array(names, object))
    return merged[codes], list(distinct)


def _feature(name: str, column: Floats | TextColumn) -> Array:
    if not isinstance(column, TextColumn):
        if np.isinf(column).any():
            raise AuditError(f"The column '{name}' holds an infinite number.")
        return column
    words = column.values.to_numpy(object)
    # Beside another mark for a missing value, "None" is a category.
    gaps = column.missing & (words != "none")
    values = np.where(gaps if gaps.any() else column.missing, "", words)
    if (count := len(set(values))) > min(MAX_CATEGORIES, max(2, len(column.codes) // 2)):
        raise AuditError(
            f"The column '{name}' has {count:,} different values, too many for "
            "categories. If it is an id, a date or free text, list it under `drop`."
        )
    return values[column.codes]
