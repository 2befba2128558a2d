"""Reading a torch Dataset or DataLoader as arrays, and packing arrays into one of the same kind."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    StackDataset,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from miaudit.arrays import Array
from miaudit.config.audit import AuditSettings
from miaudit.data.columns import LABEL_NAMES, find_column, plain_name
from miaudit.errors import AuditError

RECORDS_A_BATCH = 256
# A sampler of these kinds may draw any record of its data set.
WHOLE_SAMPLERS = (SequentialSampler, RandomSampler, DistributedSampler)

Key = str | int
"""Of a dict, or a position in a tuple."""


@dataclass(frozen=True)
class ItemLayout:
    """How a user's data set lays out its items, and how any loader batches them."""

    keys: Mapping[str, Key]
    """Where an item has its `inputs`, `labels`, and any `weight`, `id`, `person` and `group`."""
    label_type: np.dtype[Any]
    label_shape: tuple[int, ...]
    loader: Mapping[str, Any] | None
    """The arguments of a DataLoader like the user's."""

    def pack(self, inputs: Any, labels: Array, weights: Array | None) -> Any:
        """Return a Dataset or DataLoader of these records."""
        if self.label_type.kind in "biuf":
            width = int(np.prod(self.label_shape))
            if width > 1 and labels.ndim == 1:
                labels = np.eye(width)[labels]
            labels = labels.reshape(-1, *self.label_shape).astype(self.label_type)
        given = {"inputs": inputs, "labels": labels}
        if weights is not None:
            given["weight"] = weights.astype(np.float32)
        columns = {str(self.keys[role]): _as_tensor(values) for role, values in given.items()}
        is_tuple = isinstance(self.keys["inputs"], int)
        dataset: Any = StackDataset(*columns.values()) if is_tuple else StackDataset(**columns)
        return dataset if self.loader is None else DataLoader(dataset, **self.loader)


def read_dataset(source: Any, name: str, settings: AuditSettings) -> dict[str, Array]:
    """Return each record once, as an array for each of the layout's `keys`."""
    keys = layout_of(source, name, settings).keys
    if isinstance(_dataset(source), IterableDataset):  # which may shuffle, so all of it is compared
        arrays = first = _arrays(source, name, keys, None)
        again = _arrays(source, name, keys, None)
    else:
        rows = _rows(source, name)
        sample = rows[:: 1 + len(rows) // RECORDS_A_BATCH]
        first, again = (_arrays(source, name, keys, sample) for _ in range(2))
        arrays = None
    if _contents(first["inputs"]) != _contents(again["inputs"]):
        raise AuditError(
            f"`{name}` gives other inputs each time it is read, as random augmentation does. "
            "Augmented records would hide a leak. Give the data set with the transform that you "
            "evaluate with, and augment in your training function."
        )
    return arrays or _arrays(source, name, keys, rows)


def layout_of(source: Any, name: str, settings: AuditSettings) -> ItemLayout:
    """Return the layout of a Dataset or DataLoader, as its first batch shows it."""
    is_iterable = isinstance(_dataset(source), IterableDataset)
    batch = next(_batches(source, name, None if is_iterable else _rows(source, name)[:2]))
    keys = _keys(batch, name, settings)
    labels, loader = _as_array(batch[keys["labels"]]), None
    if isinstance(source, DataLoader):
        batcher: Any = source.batch_sampler
        loader = {
            "batch_size": getattr(batcher, "batch_size", None)
            or len(next(iter(batcher or [labels]))),
            "shuffle": not isinstance(getattr(batcher, "sampler", None), SequentialSampler),
            "drop_last": getattr(batcher, "drop_last", False),
        }
    return ItemLayout(keys, labels.dtype, labels.shape[1:], loader)


def _dataset(source: Any) -> Any:
    return source.dataset if isinstance(source, DataLoader) else source


def _rows(source: Any, name: str) -> list[int]:
    """Return the position of each record that the source may yield in any epoch."""
    batcher = getattr(source, "batch_sampler", None)
    sampler = getattr(batcher or source, "sampler", None)
    if not isinstance(source, DataLoader) or type(sampler) in WHOLE_SAMPLERS:
        return list(range(len(_dataset(source))))
    if isinstance(sampler, SubsetRandomSampler):
        return sorted(map(int, sampler.indices))
    if isinstance(sampler, WeightedRandomSampler):
        return np.flatnonzero(sampler.weights).tolist()
    first, again = (
        {int(row) for row in sampler or chain.from_iterable(batcher or ())} for _ in range(2)
    )
    if first != again:
        raise AuditError(
            f"The sampler of `{name}` draws other records in each epoch. Give the Dataset, or a "
            "Subset of it, in place of the DataLoader."
        )
    return sorted(first)


def _batches(source: Any, name: str, rows: list[int] | None) -> Iterator[Any]:
    dataset = _dataset(source) if rows is None else Subset(_dataset(source), rows)
    options: dict[str, Any] = {"batch_size": RECORDS_A_BATCH}
    if isinstance(source, DataLoader):
        options["collate_fn"] = source.collate_fn
        if source.batch_sampler is None:  # its data set yields whole batches
            options["batch_size"] = None
    try:
        batches = iter(DataLoader(dataset, **options))
        yield next(batches)
        yield from batches
    except StopIteration:
        raise AuditError(f"`{name}` has no records, or can be read only once.") from None
    except MemoryError:
        raise
    except Exception as error:  # users' code may raise anything
        raise AuditError(
            f"`{name}` cannot be read in batches ({type(error).__name__}: {error}). Its items "
            "should hold tensors of one shape, numbers or strings."
        ) from error


def _keys(batch: Any, name: str, settings: AuditSettings) -> dict[str, Key]:
    if isinstance(batch, Mapping):
        return _dict_keys(list(batch), name, settings)
    size = len(batch) if isinstance(batch, tuple | list) else 1
    if size == 2 or (size == 3 and _as_array(batch[2]).dtype.kind == "f"):
        return dict(zip(("inputs", "labels", "weight"), range(size), strict=False))
    raise AuditError(
        f"An item of `{name}` should be (inputs, label), (inputs, label, weight) with a float as "
        "the weight, or a dict."
    )


def _dict_keys(names: list[str], name: str, settings: AuditSettings) -> dict[str, Key]:
    usual = next((each for each in names if plain_name(each) in LABEL_NAMES), None)
    if not (label := settings.label or usual):
        raise AuditError(f"Say with `label` which of {names} in `{name}` is the label.")
    wanted = {
        "labels": label,
        "id": settings.id,
        "person": settings.person,
        "group": settings.group,
    }
    wanted["weight"] = settings.weight if settings.weight in names else None
    keys: dict[str, Key] = {
        role: find_column(key, names, name, "key") for role, key in wanted.items() if key
    }
    left = [each for each in names if each not in (*keys.values(), *settings.drop)]
    if len(left) != 1:
        raise AuditError(
            f"An item of `{name}` should have one input besides its label, and has {left}. List "
            "the other keys in `drop`. For a text classifier, give the texts and not their tokens."
        )
    return keys | {"inputs": left[0]}


def _arrays(
    source: Any, name: str, keys: Mapping[str, Key], rows: list[int] | None
) -> dict[str, Array]:
    parts: dict[str, list[Array]] = {role: [] for role in keys}
    for batch in _batches(source, name, rows):
        for role, key in keys.items():
            parts[role].append(_as_array(batch[key]))
    if len(shapes := {each.shape[1:] for each in parts["inputs"]}) > 1:
        raise AuditError(f"The inputs of `{name}` differ in shape: {sorted(shapes)[:3]}.")
    return {role: np.concatenate(each) for role, each in parts.items()}


def _contents(inputs: Array) -> list[bytes]:
    return sorted(np.asarray(record).tobytes() for record in inputs)


def _as_array(values: Any) -> Array:
    if isinstance(values, torch.Tensor):
        return values.numpy(force=True)
    # torch collates an item that is a list into one batch for each of its places.
    return np.stack(values, axis=1) if np.ndim(values[0]) else np.asarray(values)


def _as_tensor(values: Any) -> Any:
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    return torch.as_tensor(values) if is_numeric else np.asarray(values).tolist()
