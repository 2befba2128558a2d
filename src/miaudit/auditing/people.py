"""Finding out whether an audit is by person, and whose each record is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Ints
from miaudit.auditing.folds import FEWEST_A_SIDE, FEWEST_WITHOUT_HOLD_OUT
from miaudit.auditing.score_files import ScoreFile
from miaudit.config.audit import AuditSettings
from miaudit.data.person_ids import person_ids
from miaudit.errors import AuditError
from miaudit.records.records import Records

# Those with the most records are the likeliest to be in both files, and the most exposed. So only a
# small share of the non-members' people may be left out for that.
MOST_ON_BOTH_SIDES = 0.01
ROW_NUMBER = r"^\D*(\d{1,15})$"
SPARSEST_ROW_NUMBERS = 2  # the highest number over the count of rows, since rows get filtered out

BY_RECORD = "The audit is by record, and the risk to a person with several records is higher."
ID_IS_A_PERSON = "The values of --id repeat, so each is taken as a person, as with --person."
ID_IS_A_ROW_NUMBER = (
    "The values of --id start again in each file, so they are taken as row numbers. If they name "
    "people, give --person."
)
TOO_FEW_IDS = f"The values of --id repeat, but are too few to be audited as people. {BY_RECORD}"


@dataclass(frozen=True)
class People:
    codes: Ints | None = None
    """A number for each record's person, or None if the audit is by record."""
    notes: tuple[str, ...] = ()
    """What the report should say about how the people were found."""
    is_split_by_row: bool = False
    """Whether so many non-members' people are members too that the non-members are of no use."""


def find_people(records: Records, contents: Ints, settings: AuditSettings) -> People:
    """Read --person, or else an --id that repeats. `contents` is a hash of each record."""
    source = records.about["source"]
    if settings.person:
        ids = person_ids(records.about["person"])
        if (ids == "").any():
            raise AuditError(
                f"{records.first(ids == '')} has no person in '{settings.person}' "
                f"({(ids == '').sum():,} records in all). Fill them in, or remove those records."
            )
        return _on_both_sides(_numbered(ids, contents), source)
    if not settings.id:
        return People()
    ids = person_ids(records.about["id"])
    rows = pd.DataFrame({"id": ids, "contents": contents, "source": source})[ids != ""]
    if rows.drop_duplicates(["id", "contents"])["id"].is_unique:
        return People()
    if _are_row_numbers(rows.drop_duplicates()):
        return People(notes=(ID_IS_A_ROW_NUMBER,))
    # A record without an id is a person of its own.
    ids[ids == ""] = [f"\0{each}" for each in contents[ids == ""]]
    people = _on_both_sides(codes := _numbered(ids, contents), source)
    members, others = _sides(codes, source)
    if people.is_split_by_row or not others:
        is_enough = len(members) >= FEWEST_WITHOUT_HOLD_OUT
    else:
        is_enough = min(len(members - others), len(others - members)) >= FEWEST_A_SIDE
    if not is_enough:
        return People(notes=(TOO_FEW_IDS,))
    return replace(people, notes=(ID_IS_A_PERSON, *people.notes))


def _sides(codes: Ints, source: pd.Series) -> tuple[set[int], set[int]]:
    """Return the people of the members, and those of the non-members."""
    return set(codes[source == "members"]), set(codes[source == "nonmembers"])


def _on_both_sides(codes: Ints, source: pd.Series) -> People:
    """Return the people, with what follows if some have records in both files."""
    members, others = _sides(codes, source)
    if not (both := len(members & others)):
        return People(codes)
    count = f"{both:,} of the {len(others):,} people among the non-members"
    if both <= MOST_ON_BOTH_SIDES * len(others):
        return People(codes, (f"Both files have records of {count}. They are not attacked.",))
    note = (
        f"The same people are on both sides, as after a split by row: the model trained on records "
        f"of {count}. So the non-members cannot show the risk to people, and are not used."
    )
    return People(codes, (note,), is_split_by_row=True)


def people_of_tables(
    target: ScoreFile, references: Sequence[ScoreFile], records: pd.Index, column: str | None
) -> People:
    """Read whose `records` are from score tables. The target's records come first.

    If the tables cannot be audited by person, that is an error only if the user named the `column`.
    """
    if target.people is None:
        if column:
            raise AuditError(f"{target.path} has no column '{column}'.")
        return People()
    named = [pd.Series(f.people, f.records) for f in (target, *references) if f.people is not None]
    cells = pd.concat([each.astype(object) for each in named])
    ids = person_ids(cells[~cells.index.duplicated()].reindex(records))
    # Records without a person are numbered apart, as people of their own.
    ids[ids == ""] = [f"\0{row}" for row in np.flatnonzero(ids == "")]
    codes = _numbered(ids, pd.util.hash_array(np.arange(len(ids))))
    objection = _objection_to_tables(target, references, pd.Series(codes, records))
    if objection and column:
        raise AuditError(objection)
    return People(notes=(f"{objection} {BY_RECORD}",)) if objection else People(codes)


def _objection_to_tables(
    target: ScoreFile, references: Sequence[ScoreFile], people: pd.Series
) -> str | None:
    """Say why the tables cannot be audited by person, if they cannot."""
    assert target.people is not None
    if unnamed := (person_ids(target.people) == "").sum():
        return f"{unnamed:,} records of the target's score table have no person."
    for file in (target, *references):
        sides = pd.Series(file.member, file.records).groupby(people).nunique()
        if parted := (sides > 1).sum():
            whose = "The target" if file is target else "A reference"
            return (
                f"{whose} trained on only some of the records of {parted:,} people, as after a "
                "split by row. For the risk to people, split every model's data by person, or give "
                "the model and its records in place of score tables."
            )
    member = pd.Series(target.member).groupby(people.to_numpy()[: len(target.member)]).first()
    if min(member.sum(), (~member).sum()) < FEWEST_A_SIDE:
        return f"The target's score table has under {FEWEST_A_SIDE} people on one side."
    return None


def _are_row_numbers(rows: pd.DataFrame) -> bool:
    """Whether no file repeats an id, and some file's ids count its rows."""
    if rows.duplicated(["id", "source"]).any():
        return False
    numbers = rows["id"].str.extract(ROW_NUMBER)[0].astype(float)
    by_file = numbers.groupby(rows["source"])
    counts_rows = by_file.max() <= SPARSEST_ROW_NUMBERS * by_file.size()
    return bool(numbers.notna().all() and counts_rows.any())


def _numbered(ids: Array, contents: Ints) -> Ints:
    """Number the people in the order of a hash of their records, which no id or file decides."""
    codes, distinct = pd.factorize(ids)
    hashes = np.zeros(len(distinct), np.uint64)
    np.add.at(hashes, codes, contents)
    # Ids are often given out file by file, so only their hash may break a tie.
    order = np.lexsort((pd.util.hash_array(distinct), hashes))
    return np.argsort(order)[codes]
