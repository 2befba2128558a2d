"""Counting the members that a model's file holds. No count or step's name holds a value."""

from collections import defaultdict
from dataclasses import dataclass

from miaudit.arrays import Ints, Mask
from miaudit.signals.table import load_findings
from miaudit.store.entries import Store

FEWEST_TO_SHARE_A_STRING = 3  # members; a rarer string gives its owners away


@dataclass(frozen=True)
class Holder:
    """A step of the model that holds members."""

    step: str
    rows: int
    """How many members it holds whole."""
    strings: int
    """How many strings it holds that only one or two members have."""


@dataclass(frozen=True)
class StoredMembers:
    count: int
    """The members whose record, or a rare string of it, is in the file."""
    holders: list[Holder]
    unseen: list[str]
    """What could not be searched."""
    holds_trees: bool


def count_stored(
    store: Store, table: str, member: Mask, copies: Ints, people: Ints | None
) -> StoredMembers:
    """Count in records. Given each record's person, a string is rare if few people have it."""
    findings = load_findings(store, table)
    exposed: set[int] = set()
    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"rows": 0, "strings": 0})
    for step, candidates in findings["rows"]:
        if members := [each for each in candidates if member[each]]:
            counts[step]["rows"] += len(members)
            exposed.update(members)
    for step, candidates in findings["strings"]:
        members = [each for each in candidates if member[each]]
        owners = copies[members].sum() if people is None else len(set(people[members]))
        if 0 < owners < FEWEST_TO_SHARE_A_STRING:
            counts[step]["strings"] += 1
            exposed.update(members)
    holders = [Holder(step, **own) for step, own in counts.items()]
    return StoredMembers(len(exposed), holders, findings["unseen"], findings["holds_trees"])
