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
    "all_candidates": "candidates",
}


def training_rows(store: Store, split: Split, spec: ModelSpec) -> Ints:
    if (planned := split.pools.get(f"{spec.role}{spec.index}")) is not None:
        return planned  # an audit's design lists its references' rows
    if spec.role == "target":
        known = split.pools["candidates"][load_membership(store, spec.split)]
        return np.concatenate([known, split.pools["unknown_members"]])
    name = POOLS.get(spec.role, "reference")
    pool = split.pools[name]
    if spec.role in ("tracer", "all_candidates"):
        return pool
    draw, side = spec.index, 0
    if spec.role in ("online", "shadow_online"):
        draw, side = divmod(spec.index, 2)
    elif spec.role == "fixed_reference":
        draw = 0
    rng = generator("rows", spec.seed, spec.role, draw)
    half = np.array_split(rng.permutation(pool), 2)[side]
    # To reach the target's size, the attacker's records stand for the members that it lacks.
    lacking = len(split.pools["unknown_members"]) if name == "candidates" else 0
    spare = rng.permutation(np.concatenate([split.pools["shadow"], split.pools["reference"]]))
    return np.concatenate([half, spare[:lacking]])


def validation_rows(split: Split, rows: Ints) -> Ints:
    """Records outside `rows` that no attack is evaluated on: those of the reference pool."""
    pool = split.pools["reference"]
    return pool[~np.isin(pool, rows)][: len(rows)]
