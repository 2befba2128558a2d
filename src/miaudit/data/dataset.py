"""A data set in memory, and its entry in the store."""

import hashlib
from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Array, Floats, Ints
from miaudit.config.data import Modality
from miaudit.config.tasks import DEFAULT_TASK
from miaudit.errors import AuditError
from miaudit.store.entries import Store

MAX_CLASSES = 1_000
MAX_BYTES = 16 * 2**30

Spans = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Dataset:
    inputs: Array
    """Tables: (records, features). Images: uint8 (records, height, width, channels).
    Text: strings (records, 1 or 2)."""
    labels: Array
    class_names: tuple[str, ...]
    one_hot: Spans = ()
    """The start and the end of each run of features that stands for one categorical column."""
    task: str = DEFAULT_TASK
    people: Ints | None = None
    """A number for each record's person. Only the split reads it, by `load_people`."""
    label_scales: tuple[float, ...] = ()
    """What each label was divided by, if the labels are standardised."""

    @classmethod
    def labelled(cls, inputs: Array, labels: Array) -> "Dataset":
        """Return a classification data set, with the classes numbered in the labels' order."""
        names, codes = np.unique(labels, return_inverse=True)
        check_class_count(len(names))
        return cls(inputs, codes.astype(np.int64), tuple(map(str, names)))

    @property
    def modality(self) -> Modality:
        if self.inputs.dtype.kind == "U":
            return "text"
        return "images" if self.inputs.ndim == 4 else "table"

    @property
    def record_shape(self) -> tuple[int, ...]:
        """The shape of one record as a network takes it, with channels first."""
        shape = self.inputs.shape[1:]
        return (shape[2], shape[0], shape[1]) if self.modality == "images" else shape

    def flat(self, rows: Ints) -> Floats:
        """Return the records as rows of raw values."""
        return self.inputs[rows].reshape(len(rows), -1).astype(np.float32)


def check_class_count(count: int, most: int = MAX_CLASSES) -> None:
    """Refuse labels with too few or too many distinct values to be classes."""
    if not 2 <= count <= max(2, min(most, MAX_CLASSES)):
        raise AuditError(
            f"The labels take {count:,} different values, so they are not classes. A classifier "
            f"may have 2 to {MAX_CLASSES:,}, with several records each. Check the label's column "
            "or, for a regressor, add --task regression (in a study, `task: regression`)."
        )


def check_size(what: object, size_in_bytes: int) -> None:
    """Refuse data that would take more than MAX_BYTES of memory."""
    if size_in_bytes > MAX_BYTES:
        raise AuditError(
            f"{what} would take {size_in_bytes / 2**30:.0f} GiB in memory; the limit is "
            f"{MAX_BYTES // 2**30} GiB. Use a sample of the records."
        )


def save_dataset(store: Store, key: str, dataset: Dataset) -> None:
    inputs = np.ascontiguousarray(dataset.inputs)
    digests = b"".join(hashlib.sha256(record).digest()[:8] for record in inputs)
    with store.create("data", key) as entry:
        np.save(entry.folder / "inputs.npy", inputs)
        np.save(entry.folder / "labels.npy", dataset.labels)
        np.save(entry.folder / "fingerprints.npy", np.frombuffer(digests, np.uint64))
        if dataset.people is not None:
            np.save(entry.folder / "people.npy", dataset.people)
            entry.facts["has_people"] = True
        entry.facts |= {
            "class_names": dataset.class_names,
            "shape": inputs.shape,
            "one_hot": dataset.one_hot,
            "task": dataset.task,
            "label_scales": dataset.label_scales,
        }


def load_dataset(store: Store, keys: list[str]) -> Dataset:
    """Return the data sets under `keys`, concatenated."""
    if examples := store.held("data", keys[0]):
        return examples.dataset

    def joined(name: str) -> Array:
        parts = [np.load(store.file("data", key, name)) for key in keys]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    facts = store.facts("data", keys[0])
    class_names, one_hot = tuple(facts["class_names"]), tuple(map(tuple, facts["one_hot"]))
    task = facts.get("task", DEFAULT_TASK)
    return Dataset(joined("inputs.npy"), joined("labels.npy"), class_names, one_hot, task)


def load_people(store: Store, key: str) -> Ints | None:
    """Return a number for each record's person, if the data set names people."""
    has_people = store.facts("data", key).get("has_people")
    return np.load(store.file("data", key, "people.npy")) if has_people else None


def load_fingerprints(store: Store, key: str) -> Ints:
    """Return a hash of each record's input, by which duplicates are found."""
    return np.load(store.file("data", key, "fingerprints.npy"))
