"""Membership: which candidates the target trains on. Only training and evaluation read it."""

import numpy as np

from miaudit.arrays import Array, Mask
from miaudit.data.splits import load_split
from miaudit.seeds import generator
from miaudit.specs import SplitSpec
from miaudit.store.entries import Store


def draw_membership(store: Store, spec: SplitSpec) -> None:
    # A separate random stream, so that a candidate's position does not reveal its membership.
    rng, split = generator("membership", spec.seed), load_split(store, spec.key)
    candidates = split.pools["candidates"]
    if split.people is None:
        member = rng.permutation(len(candidates)) < len(candidates) // 2
    else:
        member = np.isin(candidates, split.halves("candidates", rng)[0])
    with store.create("membership", spec.key) as entry:
        np.save(entry.folder / "member.npy", member)


def load_membership(store: Store, split: str) -> Mask:
    return load_annotations(store, split)["member"]


def load_annotations(store: Store, split: str) -> dict[str, Array]:
    """Return each candidate's `member` and, in an audit, any `id`, `group` and `copies`."""
    return store.held("membership", split) or {
        "member": np.load(store.file("membership", split, "member.npy"))
    }
