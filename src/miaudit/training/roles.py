"""Which records a model trains on."""

import numpy as np

from miaudit.arrays import Ints
from miaudit.data.membership import load_membership
from miaudit.data.people import shuffled, whole_units
from miaudit.data.splits import Split
from miaudit.seeds import generator
from miaudit.specs import ModelSpec, Pool, Role
from miaudit.store.entries import Store

# The pool that each role draws from. All other roles draw from the reference pool.
POOLS: dict[Role, Pool] = {
    "shadow": "shadow",
    "shadow_online": "shadow",
    "stand_in": "candidates",  # the online shadow
    "online": "candidates",
    "all_candidates": "candidates",
}


def training_rows(store: Store, split: Split, spec: ModelSpec) -> Ints:
    """Return the rows that a model trains on, by its role and index."""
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
        draw, side = divmod(spec.index, 2)  # a pair of models takes both halves of one draw
    elif spec.role == "fixed_reference":
        draw = 0
    rng = generator("rows", spec.seed, spec.role, draw)
    half = split.halves(name, rng)[side]
    # The target also trains on members that are not candidates. To match its size, a model of the
    # candidates gets as many of the attacker's own records.
    lacking = len(split.pools["unknown_members"]) if name == "candidates" else 0
    spare = np.concatenate([split.pools["shadow"], split.pools["reference"]])
    if split.people is None:
        return np.concatenate([half, rng.permutation(spare)[:lacking]])
    return np.r_[half, whole_units(shuffled(spare, split.people, rng), split.people, lacking)]


def validation_rows(split: Split, rows: Ints) -> Ints:
    """Return reference-pool records outside `rows`. No attack is evaluated on that pool."""
    pool = split.pools["reference"]
    return pool[~np.isin(pool, rows)][: len(rows)]
