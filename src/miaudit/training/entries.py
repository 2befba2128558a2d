"""Reading a model's entry in the store, for code that should not import torch."""

import numpy as np

from miaudit.arrays import Array, Ints, Mask
from miaudit.store.entries import Store

FORMAT_VERSION = 1


def is_network(store: Store, key: str) -> bool:
    """Return whether the model is one of miaudit's own networks."""
    return "record_shape" in store.facts("models", key)


def trained_on(store: Store, key: str, rows: Ints) -> Mask | None:
    """Return which of `rows` the model trained on, or None for a target, whose rows are secret."""
    own = load_array(store, key, "rows")
    return None if own is None else np.isin(rows, own)


def load_array(store: Store, key: str, name: str) -> Array | None:
    """Return an array that is stored with the model, or None if it has none of that name."""
    if name not in store.facts("models", key)["arrays"]:
        return None
    return np.load(store.file("models", key, f"{name}.npy"))
