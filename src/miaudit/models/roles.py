"""Which records a model trains on."""

import numpy as np

from miaudit.arrays import Ints
from miaudit.data.membership import load_membership
from miaudit.data.splits import Split
from miaudit.seeds import generator
from miaudit.specs import ModelSpec, Pool, Role
from miaudit.store.entries import Store

POOLS: dict[Role, Pool] = {
    "shadow": "shadow",
    "shadow_online": "shadow",
    "stand_in": "candidates",
    "online": "candidates",
}


def training_rows(store: Store, split: Split, spec: ModelSpec) -> Ints:
    if spec.role == "target":
        return split.pools["candidates"][load_membership(store, spec.split)]
    pool = split.pools[POOLS.get(spec.role, "reference")]
    if spec.role == "tracer":
        return pool
    draw, side = spec.index, 0
    if spec.role in ("online", "shadow_online"):
        draw, side = divmod(spec.index, 2)
    elif spec.role == "fixed_reference":
        draw = 0
    return np.split(generator("rows", spec.seed, spec.role, draw).permutation(pool), 2)[side]


def validation_rows(split: Split, rows: Ints) -> Ints:
    """Records outside `rows` that no attack is evaluated on: those of the reference pool."""
    pool = split.pools["reference"]
    return pool[~np.isin(pool, rows)][: len(rows)]
