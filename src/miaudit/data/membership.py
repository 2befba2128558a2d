"""The answer: which candidates the target trains on. Only training and evaluation read it."""

import numpy as np

from miaudit.arrays import Array, Mask
from miaudit.seeds import generator
from miaudit.specs import SplitSpec
from miaudit.store.entries import Store


def draw_membership(store: Store, spec: SplitSpec) -> None:
    # A stream of its own, so that a candidate's place in its pool says nothing.
    size = store.facts("splits", spec.key)["known"]
    member = generator("membership", spec.seed).permutation(2 * size) < size
    with store.create("membership", spec.key) as entry:
        np.save(entry.folder / "member.npy", member)


def load_membership(store: Store, split: str) -> Mask:
    return load_annotations(store, split)["member"]


def load_annotations(store: Store, split: str) -> dict[str, Array]:
    """`member` and, in an audit, what else is known of each candidate: `id`, `group`, `copies`."""
    return store.held("membership", split) or {
        "member": np.load(store.file("membership", split, "member.npy"))
    }
