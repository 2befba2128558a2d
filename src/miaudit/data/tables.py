"""Reading a study's own table, and encoding it as a matrix of features."""

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Floats, Ints
from miaudit.config.data import TableFile
from miaudit.config.tasks import task_class
from miaudit.data.cells import Cells, TextColumn, is_filled, read_numbers
from miaudit.data.columns import find_column, find_columns, plain_name
from miaudit.data.dataset import Dataset
from miaudit.data.encoding import MAX_CATEGORIES, Encoding
from miaudit.data.labels import read_classes
from miaudit.data.person_ids import person_ids
from miaudit.data.table_files import read_cells
from miaudit.errors import AuditError


def read_table(file: TableFile) -> Dataset:
    """Read the table, with its columns encoded in the order of their names."""
    has_classes = task_class(file.task).has_classes
    text_names = {plain_name(name) for name in (file.label, file.person, *file.categorical) if name}
    cells = read_cells(file, lambda name: plain_name(name) in text_names)
    frame, names = cells.frame, list(cells.frame)
    label = find_column(file.label, names, file.path)
    person = file.person and find_column(file.person, names, file.path)
    dropped = {label, person, *find_columns(file.drop, names, file.path)}
    categorical = set(find_columns(file.categorical, names, file.path))
    used = [name for name in names if name not in dropped and is_filled(frame[name]).any()]
    try:
        if not used:
            raise AuditError("There is no column besides the label.")
        columns = _parse(cells, used if has_classes else [*used, label], categorical)
        if has_classes:
            labels, classes = read_classes(frame[label], markers_are_classes=label in categorical)
        else:
            labels, classes = _numeric_labels(columns[label], label), ()
            if task_class(file.task).standardises_labels:
                labels = (labels - labels.mean()) / labels.std()
        table = pd.DataFrame({n: _feature(columns[n], n) for n in sorted(used, key=plain_name)})
        encoding = Encoding(table, MAX_CATEGORIES)
        people = _people(frame[person]) if person else None
        return Dataset(encoding.encode(table), labels, classes, encoding.one_hot, file.task, people)
    except AuditError as error:
        raise AuditError(f"{file.path}: {error}") from None


def _parse(cells: Cells, names: list[str], categorical: set[str]) -> dict[str, Floats | TextColumn]:
    """Return each named column as numbers, with NaN where one is missing, or as text."""
    frame = cells.frame
    is_typed = {n: n not in categorical and pd.api.types.is_numeric_dtype(frame[n]) for n in names}
    texts = {name: TextColumn(frame[name]) for name in names if not is_typed[name]}
    numeric = [text for name, text in texts.items() if name not in categorical and text.is_numeric]
    numbers = {name: frame[name] for name in names if is_typed[name]} | read_numbers(numeric, cells)
    return texts | {name: each.to_numpy(float, na_value=np.nan) for name, each in numbers.items()}


def _people(column: pd.Series) -> Ints:
    """Return a number for each row's person."""
    ids = person_ids(column)
    if (absent := ids == "").any():
        raise AuditError(
            f"row {column.index[absent.argmax()]} has no person in '{column.name}' "
            f"({absent.sum():,} rows in all). Fill them in, or remove those rows."
        )
    return pd.factorize(ids)[0]


def _numeric_labels(column: Floats | TextColumn, name: str) -> Array:
    if isinstance(column, TextColumn) or not (np.isfinite(column).all() and column.std()):
        raise AuditError(f"The label '{name}' should be a number in every row, and should vary.")
    return column


def _feature(column: Floats | TextColumn, name: str) -> Array:
    """Return a column's finite numbers, or its categories with "" for a missing one."""
    if not isinstance(column, TextColumn):
        if np.isinf(column).any():
            raise AuditError(f"The column '{name}' holds an infinite number.")
        return column
    words = column.values.to_numpy(object)
    # Beside another marker of a missing value, "None" is a category.
    other_markers = column.missing & (words != "none")
    values = np.where(other_markers if other_markers.any() else column.missing, "", words)
    if (count := len(set(values))) > min(MAX_CATEGORIES, max(2, len(column.codes) // 2)):
        raise AuditError(
            f"The column '{name}' has {count:,} different values, too many for "
            "categories. If it is an id, a date or free text, list it under `drop`."
        )
    return values[column.codes]
