"""The part of a split that an attacker may know: which records are in which pool."""

from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Ints
from miaudit.data.dataset import Dataset, load_dataset, load_fingerprints
from miaudit.data.people import Units
from miaudit.errors import AuditError
from miaudit.seeds import generator
from miaudit.specs import Pool, SplitSpec
from miaudit.store.entries import Store


@dataclass(frozen=True)
class Split:
    data: list[str]
    """The keys of the data sets. Rows are numbered through their concatenation."""
    pools: dict[Pool, Ints]
    """Each pool's rows, in random order. A person's rows are together, and in one pool."""
    people: Ints | None = None
    """A number for each row's person, or None if the unit is the record."""

    def unit_of(self, rows: Ints) -> Ints:
        """Return a number for each row's unit: its person, or else the row itself."""
        return rows if self.people is None else self.people[rows]

    def units(self, pool: Pool, limit: int | None = None) -> Units:
        """Return the units of a pool's first `limit` rows."""
        return Units(self.unit_of(self.pools[pool][:limit]))

    def dataset(self, store: Store) -> Dataset:
        return load_dataset(store, self.data)


def make_split(store: Store, spec: SplitSpec) -> None:
    """Draw the candidates, the shadow model's pool and the references' pool, and store them."""
    keys = [spec.data] + ([spec.attacker_data] if spec.attacker_data else [])
    _check_compatible(store, keys)
    fingerprints = [load_fingerprints(store, key) for key in keys]
    everything = np.concatenate(fingerprints)
    _, first_copies = np.unique(everything, return_index=True)
    usable = np.sort(first_copies)
    if spec.settings.duplicates == "keep":
        usable = np.arange(len(everything))
    rows = generator("pools", spec.seed).permutation(usable)
    is_own = rows < len(fingerprints[0])
    own, foreign = rows[is_own], rows[~is_own]
    most = min(len(own) // 6, len(foreign) // 4) if spec.attacker_data else len(own) // 6
    size = spec.settings.size or max(most, 2)
    known = max(2, round(size * spec.settings.share_known))
    attacker_size = spec.settings.attacker_size or size
    attackers = foreign if spec.attacker_data else own[2 * known :]
    others = own[2 * known if spec.attacker_data else 2 * known + 4 * attacker_size :]
    if len(own) < 2 * known or len(attackers) < 4 * attacker_size or len(others) < size - known:
        raise AuditError(
            f"The split needs {size + known:,} records for the target and {4 * attacker_size:,} "
            f"for the attacker. There are {len(usable):,}, after dropping "
            f"{len(everything) - len(usable):,} duplicates: enough for a size of {most:,}."
        )
    with store.create("splits", spec.key) as entry:
        np.savez(
            entry.folder / "pools.npz",
            candidates=own[: 2 * known],
            shadow=attackers[: 2 * attacker_size],
            reference=attackers[2 * attacker_size : 4 * attacker_size],
            unknown_members=others[: size - known],
        )
        entry.facts |= {
            "data": keys,
            "size": size,
            "known": known,
            "attacker_size": attacker_size,
            "duplicates": len(everything) - len(first_copies),
        }


def load_split(store: Store, key: str) -> Split:
    if split := store.held("splits", key):
        return split
    with np.load(store.file("splits", key, "pools.npz")) as pools:
        return Split(store.facts("splits", key)["data"], dict(pools))


def _check_compatible(store: Store, keys: list[str]) -> None:
    own, other = store.facts("data", keys[0]), store.facts("data", keys[-1])
    if own["shape"][1:] != other["shape"][1:] or own["class_names"] != other["class_names"]:
        raise AuditError(
            "The attacker's data needs the target's image size and classes. It has "
            f"{other['shape'][1:]} and {other['class_names']}, against "
            f"{own['shape'][1:]} and {own['class_names']}."
        )
