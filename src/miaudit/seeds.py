"""Independent random streams, each named by its purpose."""

import hashlib

import numpy as np


def derive_seed(*purpose: str | int) -> int:
    """Return a seed that is a hash of its purpose, so that streams are independent."""
    return int.from_bytes(hashlib.sha256(repr(purpose).encode()).digest()[:7])


def generator(*purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*purpose))
