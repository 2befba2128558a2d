"""Labelled records in the form that a model of any kind takes, and that model's values on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from miaudit.arrays import Array, Floats, Ints
from miaudit.config.tasks import task_class
from miaudit.data.columns import plain_name
from miaudit.data.dataset import Dataset, load_dataset
from miaudit.data.encoding import MAX_CATEGORIES, Encoding
from miaudit.data.features import Features, as_frame
from miaudit.data.inputs import Inputs, take
from miaudit.data.tokens import Tokens
from miaudit.models.base import Model
from miaudit.seeds import generator
from miaudit.store.entries import Store
from miaudit.tasks.base import Task

SHARES_CHANGED = (0.1, 0.2, 0.3, 0.45)
FEATURE_NUMBERS = 2**26
FEATURE_IMAGE_SIDE = 16


class Examples:
    """A user's own records. The first `donors` of them lend their values to variations."""

    weights: Floats | None = None
    """The records' sample weights, which only training and the blind control read."""
    unused_columns: Sequence[str] = ()
    """Those that the target does not use. They are no part of `features`."""

    def __init__(
        self, inputs: Inputs, labels: Array, task: Task, donors: int, id_columns: Sequence[str] = ()
    ) -> None:
        self.inputs, self.labels, self.task = inputs, labels, task
        self._donors, self._id_columns = donors, set(map(plain_name, id_columns))

    def of(self, inputs: Inputs, rows: Ints, donors: int) -> "Examples":
        """Return the examples at `rows`, whose `inputs` the caller has taken."""
        examples = Examples(inputs, self.labels[rows], self.task, donors, list(self._id_columns))
        examples.weights = None if self.weights is None else self.weights[rows]
        examples.unused_columns = self.unused_columns
        return examples

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(as_frame(self.inputs), MAX_CATEGORIES)

    @cached_property
    def dataset(self) -> Dataset:
        """The records as flat numbers, for miaudit's own networks and its made-up queries."""
        flat, names = self.encoding.encode(as_frame(self.inputs)), tuple(self.task.class_names)
        return Dataset(flat, self.labels, names, self.encoding.one_hot, self.task.name)

    def decode(self, flat: Floats) -> Inputs:
        """Rows of `dataset`, or made-up ones, in the form of `inputs`."""
        frame = self.encoding.decode(flat)
        if isinstance(self.inputs, pd.DataFrame):
            return frame
        array = frame.to_numpy(self.inputs.dtype).reshape(-1, *self.inputs.shape[1:])
        return type(self.inputs)(array) if issparse(self.inputs) else array

    @cached_property
    def features(self) -> tuple[Array, list[str]]:
        """Numbers to compare records by, for as many as fit, and the column behind each number."""
        inputs = self.inputs
        if isinstance(inputs, pd.DataFrame) and self._id_columns:
            inputs = inputs[[n for n in inputs if plain_name(n) not in self._id_columns]]
        features = Features(inputs, FEATURE_IMAGE_SIDE)
        width = features(take(inputs, slice(1))).size
        rows = features(take(inputs, slice(max(1_000, FEATURE_NUMBERS // width))))
        names = ["pixels"] * width if features.are_images else features.encoding.sources
        rows, names = rows.reshape(len(rows), -1), list(map(str, names))
        if not self.unused_columns:
            return rows, names
        is_used = ~np.isin(names, self.unused_columns)
        return rows[:, is_used], list(compress(names, is_used))

    def variation(self, rows: Ints, view: int, seed: int) -> Inputs:
        """The records with some of their values replaced by another record's, so all stay valid."""
        rng, inputs = generator("view", seed, view), take(self.inputs, rows)
        donors = take(self.inputs, rng.integers(self._donors, size=len(rows)))
        share = SHARES_CHANGED[view % len(SHARES_CHANGED)]
        if issparse(inputs):
            difference = donors.astype(float) - inputs
            difference.data *= rng.random(difference.size) < share
            return (inputs + difference).astype(inputs.dtype)
        swap = rng.random(inputs.shape, np.float32) < share
        if isinstance(inputs, pd.DataFrame):
            return inputs.mask(swap, pd.DataFrame(donors).set_axis(inputs.index))
        return np.where(swap, donors, inputs)


class StoredExamples(Examples):
    """A study's data set, which is numbers already."""

    def __init__(self, dataset: Dataset) -> None:
        flat = dataset.inputs.reshape(len(dataset.labels), -1)
        task = task_class(dataset.task).of_dataset(dataset)
        super().__init__(flat, dataset.labels, task, len(flat))
        self.dataset = dataset
        numbers = flat[:, :0].astype(float) if dataset.modality == "text" else flat
        self.features = numbers, ["the inputs"] * numbers.shape[1]

    def decode(self, flat: Floats) -> Inputs:
        return flat


def load_examples(store: Store, keys: list[str]) -> Examples:
    return store.held("data", keys[0]) or StoredExamples(load_dataset(store, keys))


@dataclass(frozen=True)
class Fitted:
    """A model that is not one of miaudit's networks, with the records that it is asked about."""

    model: Model
    examples: Examples
    known: Floats | None = None
    """Its values on the first records, if it has been asked about those already."""
    known_tokens: Tokens | None = None

    def values(self, inputs: Inputs) -> Floats:
        return self.examples.task.values(self.model, self.model.predict(inputs))

    def on_records(self, rows: Ints) -> tuple[Floats, Tokens | None]:
        """Return the values on the plain records, and any tokens, from one query each."""
        if self.known is not None and rows.max() < len(self.known):
            return self.known[rows], self.known_tokens[rows] if self.known_tokens else None
        task, predictions = self.examples.task, self.model.predict(take(self.examples.inputs, rows))
        return task.values(self.model, predictions), task.tokens(predictions)

    def on_views(self, rows: Ints, views: int, seed: int) -> tuple[Floats, Tokens | None]:
        """The same with values of shape (records, views, width). View 0 is the plain record."""
        plain, tokens = self.on_records(rows)
        varied = (self.examples.variation(rows, view, seed) for view in range(1, views))
        return np.stack([plain, *map(self.values, varied)], axis=1), tokens
