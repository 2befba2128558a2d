"""Separating the user's files into the candidates, which attacks see, and their membership."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from miaudit.arrays import Array, Floats, Ints, Mask
from miaudit.auditing.candidates import Candidates
from miaudit.auditing.folds import MOST_FOLDS
from miaudit.data.columns import plain_name
from miaudit.data.inputs import take
from miaudit.errors import AuditError
from miaudit.records.labels import Labels
from miaudit.records.records import Records
from miaudit.seeds import generator
from miaudit.store.keys import make_key

FEWEST_A_SIDE = 10
IN_BOTH, REPEATED, SURPLUS = "in both files", "repeats an earlier row", "surplus non-member"


@dataclass(frozen=True)
class Membership:
    about: pd.DataFrame
    """A row for each candidate: `member`, `source`, `row`, `label`, and any `id` and `group`."""
    set_aside: pd.DataFrame
    """The other rows of the members and the non-members, each with its `reason`."""

    @property
    def member(self) -> Mask:
        return self.about["member"].to_numpy()

    def annotations(self) -> dict[str, Array]:
        """What the evaluation may know of each candidate."""
        names = ("member", "id", "group", "copies")
        return {name: self.about[name].to_numpy() for name in names if name in self.about}

    def first(self, count: int, reason: str) -> "Membership":
        return self.only(np.arange(len(self.about)) < count, reason)

    def only(self, kept: Mask, reason: str) -> "Membership":
        left = self.about[~kept].assign(reason=reason).drop(columns="copies", errors="ignore")
        membership = Membership(
            self.about[kept].reset_index(drop=True), pd.concat([self.set_aside, left])
        )
        fewest = min(membership.member.sum(), (~membership.member).sum())
        if fewest < FEWEST_A_SIDE:
            counts = membership.set_aside["reason"].value_counts().items()
            raise AuditError(
                f"An audit needs at least {FEWEST_A_SIDE} members and {FEWEST_A_SIDE} non-members, "
                f"and has {membership.member.sum()} and {(~membership.member).sum()}."
                + "".join(f" Set aside: {count:,} rows, {why}." for why, count in counts)
            )
        return membership


def separate(
    records: Records,
    labels: Labels,
    id_column: str | None,
    seed: int,
    weights: Floats | None = None,
) -> tuple[Candidates, Membership]:
    marks, first, which = np.unique(
        _fingerprints(records, labels, id_column), return_index=True, return_inverse=True
    )
    source = records.about["source"].to_numpy()
    inside, outside = (
        np.bincount(which[source == name], minlength=len(marks))
        for name in ("members", "nonmembers")
    )
    order = generator("candidates", seed).permutation(len(marks))
    is_candidate = (inside > 0) != (outside > 0)
    # With more non-members than this, no design of folds gives references the target's size.
    most = (MOST_FOLDS - 1) * max(FEWEST_A_SIDE, (is_candidate & (inside > 0)).sum())
    surplus = order[(is_candidate & (outside > 0))[order]][most:]
    is_candidate[surplus] = False
    is_shared = (inside > 0) & (outside > 0)
    groups = [order[each[order]] for each in (is_candidate, is_shared, ~is_candidate & ~is_shared)]
    chosen, (count, known, total) = np.concatenate(groups), np.cumsum([len(g) for g in groups])
    rows, copies = first[chosen], np.where(inside > 0, inside, outside.clip(min=1))[chosen]
    inputs = take(records.inputs, rows)
    layout = (
        str(inputs.shape[1:]),
        str(inputs.dtypes.to_dict() if isinstance(inputs, pd.DataFrame) else inputs.dtype),
    )
    contents = hashlib.sha256(marks[chosen].tobytes() + copies.tobytes()).hexdigest()
    candidates = Candidates(
        inputs.reset_index(drop=True) if isinstance(inputs, pd.DataFrame) else inputs,
        labels.codes[rows],
        copies,
        int(count),
        np.arange(count, known),
        np.arange(known, total),
        int(inside.sum()),
        make_key(contents, layout, labels.keys, int(count), int(known), int(inside.sum())),
    )
    if weights is not None:
        # A record's copies share their weight evenly. For a member, only the members' copies count.
        counted = (source == "members") | (inside[which] == 0)
        means = pd.Series(weights[counted]).groupby(which[counted]).mean()[chosen].to_numpy()
        key = make_key(candidates.key, hashlib.sha256(means.tobytes()).hexdigest())
        candidates = replace(candidates, weights=means, key=key)
    about = records.about.drop(columns="weight", errors="ignore").assign(
        member=source == "members", label=np.array(labels.names)[labels.codes]
    )
    reason = np.select([is_shared[which], ~is_candidate[which]], [IN_BOTH, SURPLUS], REPEATED)
    unused = (source != "population") & ~np.isin(np.arange(len(source)), rows[:count])
    membership = Membership(
        about.iloc[rows[:count]].assign(copies=copies[:count]), about.assign(reason=reason)[unused]
    )
    return candidates, membership.first(count, "")


def _fingerprints(records: Records, labels: Labels, id_column: str | None) -> Ints:
    inputs = records.inputs
    if not isinstance(inputs, pd.DataFrame) and inputs.dtype.kind != "O":
        digests = (hashlib.sha256(row).digest()[:8] for row in _row_bytes(inputs))
        inputs = pd.DataFrame(np.frombuffer(b"".join(digests), np.uint64))
    frame = pd.DataFrame(inputs)
    frame = frame[
        [name for name in frame if plain_name(str(name)) != plain_name(id_column or "\0")]
    ]
    own = pd.util.hash_pandas_object(frame.apply(_canonical), index=False).to_numpy()
    return pd.util.hash_pandas_object(
        pd.DataFrame({0: own, 1: labels.codes}), index=False
    ).to_numpy()


def _row_bytes(inputs: Any) -> Iterable[Any]:
    if not issparse(inputs):
        return np.ascontiguousarray(inputs)
    spans = pairwise(inputs.indptr)
    return (inputs.indices[a:b].tobytes() + inputs.data[a:b].tobytes() for a, b in spans)


def _canonical(column: pd.Series) -> pd.Series:
    """One type for each kind of value, so that a file's records hash as its frame's do."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column), column.index)
    if column.dtype.kind == "M":
        return column.dt.as_unit("us")
    is_exact = column.dtype.kind in "iuf" and not (column.abs() >= 2**53).any()
    return column.astype(float) if is_exact else column
