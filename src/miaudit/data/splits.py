"""The part of a split that an attacker may know: which records are in which pool."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from miaudit.arrays import Ints
from miaudit.data.dataset import Dataset, load_dataset, load_fingerprints, load_people
from miaudit.data.people import Units, halves_by_person, shuffled, whole_units
from miaudit.errors import AuditError
from miaudit.seeds import generator
from miaudit.specs import Pool, SplitSpec
from miaudit.store.entries import Store

PEOPLE = "people"  # the one array of a stored split that is not a pool
FEWEST_PEOPLE_A_POOL = 20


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

    def halves(self, pool: Pool, rng: np.random.Generator) -> list[Ints]:
        """Divide a pool's rows at random into two halves."""
        if self.people is None:
            return np.array_split(rng.permutation(self.pools[pool]), 2)
        return halves_by_person(self.pools[pool], self.people, rng)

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
    people = load_people(store, spec.data)  # only tables have any, and those have no second set
    units = np.arange(len(everything)) if people is None else people
    rows = shuffled(usable, units, generator("pools", spec.seed))
    is_own = rows < len(fingerprints[0])
    own, foreign = rows[is_own], rows[~is_own]
    most = min(len(own) // 6, len(foreign) // 4) if spec.attacker_data else len(own) // 6
    size = spec.settings.size or max(most, 2)
    known = max(2, round(size * spec.settings.share_known))
    attacker_size = spec.settings.attacker_size or size
    spare = len(foreign) if spec.attacker_data else len(own) - size - known
    if len(own) < size + known or spare < 4 * attacker_size:
        raise AuditError(
            f"The split needs {size + known:,} records for the target and {4 * attacker_size:,} "
            f"for the attacker. There are {len(usable):,}, after dropping "
            f"{len(everything) - len(usable):,} duplicates: enough for a size of {most:,}."
        )
    pools: dict[Pool, Any] = {}
    for pool, wanted in (
        ("candidates", 2 * known),
        ("shadow", 2 * attacker_size),
        ("reference", 2 * attacker_size),
        ("unknown_members", size - known),
    ):
        source = foreign if spec.attacker_data and pool in ("shadow", "reference") else own
        taken = np.concatenate([rows[:0], *pools.values()])
        pools[pool] = whole_units(source[~np.isin(source, taken)], units, wanted)
    if people is not None:
        _check_enough_people(Split(keys, pools, people))
        known = len(pools["candidates"]) // 2
        size = known + len(pools["unknown_members"])
        attacker_size = len(pools["shadow"]) // 2
        pools[PEOPLE] = people
    with store.create("splits", spec.key) as entry:
        np.savez(entry.folder / "pools.npz", **pools)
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
    with np.load(store.file("splits", key, "pools.npz")) as saved:
        pools = {name: rows for name, rows in saved.items() if name != PEOPLE}
        return Split(store.facts("splits", key)["data"], pools, saved.get(PEOPLE))


def _check_enough_people(split: Split) -> None:
    fewest = min(len(split.units(pool)) for pool in ("candidates", "shadow", "reference"))
    if fewest < FEWEST_PEOPLE_A_POOL:
        raise AuditError(
            f"A split by person needs {FEWEST_PEOPLE_A_POOL} people in each pool, and one has "
            f"{fewest}. Check the data set's `person`, or raise the split's `size`."
        )


def _check_compatible(store: Store, keys: list[str]) -> None:
    own, other = store.facts("data", keys[0]), store.facts("data", keys[-1])
    if own["shape"][1:] != other["shape"][1:] or own["class_names"] != other["class_names"]:
        raise AuditError(
            "The attacker's data needs the target's image size and classes. It has "
            f"{other['shape'][1:]} and {other['class_names']}, against "
            f"{own['shape'][1:]} and {own['class_names']}."
        )
