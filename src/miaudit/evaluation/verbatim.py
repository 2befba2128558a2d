"""Counting the texts that a language model completes word for word."""

import numpy as np

from miaudit.arrays import Ints, Mask
from miaudit.data.tokens import Tokens
from miaudit.signals.table import load_table
from miaudit.specs import VerdictSpec
from miaudit.store.entries import Store

ENOUGH_TOKENS = 50  # the usual length of a continuation in studies of extraction


def completed_lengths(tokens: Tokens) -> Ints:
    """Return how many tokens in a row, at the end of each text, the model ranks first."""
    errors = np.where(tokens.ranked_first, 0, tokens.positions + 1)
    return tokens.lengths - np.maximum.reduceat(errors, tokens.offsets[:-1])


def is_verbatim(tokens: Tokens) -> Mask:
    """Return whether greedy decoding gives each text's second half, or its last 50 tokens."""
    return completed_lengths(tokens) >= np.minimum(tokens.lengths / 2, ENOUGH_TOKENS)


def count_verbatim(store: Store, spec: VerdictSpec, member: Mask) -> dict[str, int | None]:
    """Count the members and the non-members that the target completes, and the base model.

    Without a hold-out, each text is also a non-member of the fold model that left it out.
    """

    def completed(key: str) -> Mask:
        tokens = load_table(store, key).tokens
        assert tokens is not None
        return is_verbatim(tokens)[: len(member)]

    own = completed(spec.target)
    others, other = own, ~member
    if spec.folds:
        inside = np.array([load_table(store, key).member for key in spec.folds])[:, : len(member)]
        others = (np.array([completed(key) for key in spec.folds]) & ~inside).any(axis=0)
        other = member
    base = completed(spec.base) if spec.base else None
    return {
        "members": int(own[member].sum()),
        "nonmembers": int(others[other].sum()),
        "base_members": None if base is None else int(base[member].sum()),
        "base_nonmembers": None if base is None else int(base[other].sum()),
    }
