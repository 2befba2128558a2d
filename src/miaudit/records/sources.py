"""Reading one source of records: a file, a folder, a frame, arrays, or a torch data set."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import issparse

from miaudit.arrays import Array
from miaudit.config.audit import AuditSettings
from miaudit.config.tasks import DEFAULT_TASK, task_class
from miaudit.data.columns import LABEL_NAMES, plain_name
from miaudit.data.dataset import check_size
from miaudit.data.images import holds_images
from miaudit.data.inputs import as_dense
from miaudit.data.table_files import is_parquet
from miaudit.errors import AuditError
from miaudit.models.base import Expectation
from miaudit.records.images import image_records
from miaudit.records.records import Records
from miaudit.records.table import about_columns, read_table_file, table_records

if TYPE_CHECKING:
    from miaudit.data.torch_datasets import ItemLayout


def read_source(source: Any, name: str, settings: AuditSettings, expects: Expectation) -> Records:
    """Read the members, non-members or population. `name` says which, for messages."""
    if isinstance(source, Records):
        return source
    if isinstance(source, str | os.PathLike):
        return _read_path(Path(source), settings, expects)
    if isinstance(source, pd.DataFrame):
        return table_records(source, None, name, settings, expects)
    if _is_torch_data(source):
        from miaudit.data.torch_datasets import read_dataset

        arrays = read_dataset(source, name, settings)
        return _array_records(arrays.pop("inputs"), arrays.pop("labels"), name, settings, **arrays)
    if isinstance(source, tuple | list) and len(source) == 3:
        return _weighted(read_source(source[:2], name, settings, expects), source[2], name)
    if hasattr(source, "shape") and not _needs_labels(settings):
        source = source, None
    if not (isinstance(source, tuple | list) and len(source) == 2):
        raise AuditError(
            f"`{name}` should be a path, a data frame, or a pair (inputs, labels), or else a "
            f"torch Dataset or DataLoader. It is a {type(source).__name__}."
        )
    inputs, labels = source
    if isinstance(inputs, pd.DataFrame):
        labels = _labels(labels, inputs, name, settings)
        return table_records(inputs, labels, name, settings, expects)
    if issparse(inputs):  # made canonical, so that equal records have equal hashes
        inputs = inputs.tocsr(copy=True)
        inputs.sum_duplicates()
    return _array_records(inputs if issparse(inputs) else _array(inputs), labels, name, settings)


def item_layout(members: Any, settings: AuditSettings) -> "ItemLayout | None":
    """Return the layout of the members, if they are a torch Dataset or DataLoader."""
    if not _is_torch_data(members):
        return None
    from miaudit.data.torch_datasets import layout_of

    return layout_of(members, "members", settings)


def _is_torch_data(source: Any) -> bool:
    return any(base.__module__.startswith("torch.utils.data") for base in type(source).__mro__)


def _weighted(records: Records, given: Any, name: str) -> Records:
    if (weights := _array(given)).shape != (len(records),):
        raise AuditError(
            f"{name} has {len(records):,} records, and sample weights of shape {weights.shape}."
        )
    return replace(records, about=records.about.assign(weight=weights))


def _read_path(path: Path, settings: AuditSettings, expects: Expectation) -> Records:
    if not path.exists():
        raise AuditError(f"There is no file or folder {path.absolute()}")
    if path.is_dir() or (is_parquet(path) and _has_images(path)):
        return image_records(path, settings, expects)
    if path.suffix.lower() in (".npz", ".npy"):
        return _read_numpy(path, settings, expects)
    return table_records(read_table_file(path, settings, expects), None, path, settings, expects)


def _has_images(path: Path) -> bool:
    try:
        return any(holds_images(field.type) for field in pq.read_schema(path))
    except pa.ArrowException:
        return False  # the table's reader says what is wrong


def _read_numpy(path: Path, settings: AuditSettings, expects: Expectation) -> Records:
    """Read a .npy file as a table, or a .npz file as inputs and labels."""
    check_size(path, path.stat().st_size)
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            frame = pd.DataFrame(loaded)
        else:
            with loaded:
                check_size(path, sum(each.file_size for each in loaded.zip.infolist()))
                arrays = dict(loaded)
    except (ValueError, BadZipFile, EOFError) as error:
        raise AuditError(
            f"{path} is not a NumPy file of plain arrays ({error}). Arrays of objects are pickles, "
            "and are not read; a .npy file holds one table, with the label among its columns."
        ) from error
    if isinstance(loaded, np.ndarray):
        if settings.label == "-1":
            settings = settings.model_copy(update={"label": str(frame.columns[-1])})
        return table_records(frame, None, path, settings, expects)
    names = {plain_name(name): name for name in arrays}
    wanted = (plain_name(settings.label or "y"), *LABEL_NAMES)
    labels = arrays.pop(next((names[name] for name in wanted if name in names), None), None)
    columns = about_columns(settings)
    about = {key: arrays.get(name) for key, name in columns.items()}
    arrays = {name: own for name, own in arrays.items() if name not in columns.values()}
    weights = arrays.pop(settings.weight, None)
    if (labels is None and _needs_labels(settings)) or len(arrays) != 1:
        raise AuditError(
            f"{path} should hold two arrays, the inputs and the labels, with the labels named `y` "
            f"or as --label says. It holds {', '.join(names.values())}."
        )
    records = _array_records(arrays.popitem()[1], labels, str(path), settings, **about)
    return records if weights is None else _weighted(records, weights, str(path))


def _array_records(
    inputs: Array, labels: Any, name: str, settings: AuditSettings, **about: Array | None
) -> Records:
    if inputs.ndim == 0 or not inputs.shape[0]:
        raise AuditError(f"{name} has no records.")
    for key, column in about_columns(settings).items():
        if getattr(about.get(key), "shape", None) != inputs.shape[:1]:
            raise AuditError(f"{name} has no '{column}' for each record.")
    labels = _labels(labels, inputs, name, settings)
    return Records.of(pd.DataFrame({"0": inputs}) if inputs.ndim == 1 else inputs, labels, **about)


def _array(values: Any) -> Array:
    """Return a list or a tensor as an array."""
    if isinstance(values, list | tuple) and {str, float} <= set(map(type, values)):
        return np.array(values, object)  # NumPy would turn a NaN among words into "nan"
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _needs_labels(settings: AuditSettings) -> bool:
    return task_class(settings.task or DEFAULT_TASK).needs_labels


def _labels(given: Any, inputs: Any, name: str, settings: AuditSettings) -> Array:
    """Return each record's label or row of labels. For a classifier, a one-hot row is one label."""
    if given is None and not _needs_labels(settings):
        return np.empty((inputs.shape[0], 0))
    labels = _array(as_dense(given))
    may_be_one_hot = labels.ndim == 2 and task_class(settings.task or DEFAULT_TASK).has_classes
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif may_be_one_hot and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.shape[:1] != inputs.shape[:1] or labels.ndim > 2:
        raise AuditError(
            f"{name} has {inputs.shape[0]:,} inputs, and labels of shape {labels.shape}. Each "
            "record needs one label, or one row of labels."
        )
    return labels
