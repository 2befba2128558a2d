"""Reading a study's own table, and encoding it as a matrix of features."""

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Floats, Ints
from miaudit.config.data import TableFile
from miaudit.config.tasks import task_class
from miaudit.data.cells import Cells, TextColumn, is_filled, read_numbers
from miaudit.data.columns import find_column, find_columns, label_names, plain_name
from miaudit.data.dataset import Dataset
from miaudit.data.encoding import MAX_CATEGORIES, Encoding
from miaudit.data.labels import read_classes
from miaudit.data.person_ids import person_ids
from miaudit.data.table_files import read_cells
from miaudit.errors import AuditError


def read_table(file: TableFile) -> Dataset:
    """Read the table, with its columns encoded in the order of their names."""
    task = task_class(file.task)
    named = file.label, *file.label.split(","), file.person, *file.categorical
    text_names = {plain_name(name) for name in named if name}
    cells = read_cells(file, lambda name: plain_name(name) in text_names)
    frame, names = cells.frame, list(cells.frame)
    labelled = find_columns(label_names(file.label, names), names, file.path)
    person = file.person and find_column(file.person, names, file.path)
    dropped = {*labelled, person, *find_columns(file.drop, names, file.path)}
    categorical = set(find_columns(file.categorical, names, file.path))
    used = [name for name in names if name not in dropped and is_filled(frame[name]).any()]
    try:
        if not used:
            raise AuditError("There is no column besides the label.")
        task.check_label_count(len(labelled))
        columns = _parse(cells, used if task.predicts_classes else [*used, *labelled], categorical)
        labels: list[Array]
        classes: tuple[str, ...] = ()
        scales: tuple[float, ...] = ()
        if task.predicts_classes:
            read = [read_classes(frame[name], name in categorical) for name in labelled]
            labels = [codes for codes, _ in read]
            classes = read[0][1] if task.has_classes else ()
        else:
            labels = [_numeric_labels(columns[name], name) for name in labelled]
            if task.standardises_labels:
                scales = tuple(float(each.std()) for each in labels)
                labels = [(each - each.mean()) / each.std() for each in labels]
        stacked = np.column_stack(labels or [np.zeros(len(frame))])
        stacked = stacked[:, 0] if stacked.shape[1] == 1 else stacked
        table = pd.DataFrame({n: _feature(columns[n], n) for n in sorted(used, key=plain_name)})
        encoding = Encoding(table, MAX_CATEGORIES)
        people = _people(frame[person]) if person else None
        inputs = encoding.encode(table)
        return Dataset(inputs, stacked, classes, encoding.one_hot, file.task, people, scales)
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
