"""What a model's entry in the store says, for code that should not import torch."""

import numpy as np

from miaudit.arrays import Array, Ints, Mask
from miaudit.store.entries import Store

FORMAT_VERSION = 1


def is_network(store: Store, key: str) -> bool:
    """Whether the model is one of miaudit's own networks."""
    return "record_shape" in store.facts("models", key)


def trained_on(store: Store, key: str, rows: Ints) -> Mask | None:
    """Which of `rows` the model trained on. A target's entry does not say."""
    own = load_array(store, key, "rows")
    return None if own is None else np.isin(rows, own)


def load_array(store: Store, key: str, name: str) -> Array | None:
    if name not in store.facts("models", key)["arrays"]:
        return None
    return np.load(store.file("models", key, f"{name}.npy"))
