"""Searching a model's contents for the candidates' records and strings, blind to membership."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from miaudit.arrays import Ints, Mask
from miaudit.data.inputs import Inputs, take
from miaudit.models.base import Model
from miaudit.models.contents import Part, contents_of
from miaudit.models.forms import Form, forms_of
from miaudit.signals.alignment import Alignment
from miaudit.signals.row_matching import Records, as_table
from miaudit.signals.stored_strings import StringSearch, strings_in

# The candidates are searched in batches if a step would widen them past this.
MOST_NUMBERS_IN_A_FORM = 2**26
PROBED_RECORDS = 16
# Libraries keep training rows under these names. If none is matched, the search has missed them.
KEEPS_ROWS = {"_fit_X", "support_vectors_", "support_vectors", "X_train_", "X_fit_", "exog"}


@dataclass(frozen=True)
class Stored:
    """It holds no value of any record."""

    steps: tuple[str, ...]
    """The places in the model where something was found."""
    row_step: Ints
    """For each candidate, the index in `steps` of a place that holds its record, or −1."""
    strings: csr_array
    """Boolean, of shape (found strings, candidates): which candidates have each string."""
    string_step: Ints
    """For each found string, the index in `steps` of a place that holds it."""
    unseen: tuple[str, ...]
    """Why the search is incomplete. Unless this is empty, finding nothing shows nothing."""
    holds_trees: bool

    @property
    def found(self) -> Mask:
        return self.row_step >= 0


class _Match(NamedTuple):
    width: int
    """How many columns were matched."""
    groups: Ints
    """For each candidate, a number that it shares with those that equal it in these columns."""
    found: Mask


def find_stored(model: Model, inputs: Inputs) -> Stored:
    contents, count = contents_of(model), inputs.shape[0]
    parts, unseen = contents.parts, contents.unseen
    strings = StringSearch(parts, list(getattr(inputs, "columns", ())))
    holder = np.full(count, -1)
    for rows in _batches(model, inputs) if parts and count else ():
        best: dict[int, _Match] = {}
        for form in forms_of(model, take(inputs, rows)):
            if form.values is None:
                unseen.append("the records cannot be passed through one of the model's steps")
            elif np.shape(form.values)[:1] == holder[rows].shape:
                strings.add(form, rows.start)
                _search(form, parts, best)
        # A row of a few columns adds no candidate if a fuller copy has told whose it is.
        for i, match in sorted(best.items(), key=lambda each: -each[1].groups.max()):
            is_explained = np.isin(match.groups, match.groups[holder[rows] >= 0])
            holder[rows][match.found & ~is_explained] = i
    if (holder < 0).all():
        unseen += [
            f"{'.'.join(part.path)} holds rows that cannot be matched to the records"
            for part in parts
            if part.path[-1] in KEEPS_ROWS and prod(part.values.shape)
        ]

    found_strings = list(strings.found())
    paths = [parts[i].path for i in np.unique(holder[holder >= 0])]
    paths = list(dict.fromkeys(paths + [part.path for part, _ in found_strings]))
    places = {path: i for i, path in enumerate(paths)}
    row_step = np.array([*(places.get(part.path, -1) for part in parts), -1])[holder]
    owners = [np.zeros(0, int), *(rows for _, rows in found_strings)]
    ends = np.cumsum([len(each) for each in owners])
    incidence = (np.ones(ends[-1], bool), np.concatenate(owners), ends)
    values = strings_in(inputs) if paths or unseen else set()
    return Stored(
        tuple(_without(values, ".".join(path)) for path in paths),
        row_step,
        csr_array(incidence, shape=(len(found_strings), count)),
        np.array([places[part.path] for part, _ in found_strings], int),
        tuple(dict.fromkeys(_without(values, each) for each in unseen)),
        contents.holds_trees,
    )


def _search(form: Form, parts: list[Part], best: dict[int, _Match]) -> None:
    """Keeps each part's widest match, since a few columns of a record fit other records too."""
    if not (table := as_table(form.values)).shape[1]:
        return
    alignment = Alignment(table, list(getattr(form.values, "columns", ())))
    indexed: dict[tuple[int, ...] | None, Records] = {}
    for i, part in enumerate(parts):
        if part.holders & form.makers or not prod(part.values.shape):
            continue
        for rows, columns in alignment.readings(part.values):
            width, earlier = (best[i].width, best[i].found.sum()) if i in best else (0, 0)
            if rows.shape[1] < width:
                continue
            if columns not in indexed:
                chosen = table if columns is None else table[:, list(columns)]
                indexed[columns] = Records(chosen, bool(form.makers))
            found = indexed[columns].stored_in(rows)
            if found is not None and (rows.shape[1], found.sum()) > (width, earlier):
                best[i] = _Match(rows.shape[1], indexed[columns].groups, found)


def _batches(model: Model, inputs: Inputs) -> Iterator[slice]:
    probe = forms_of(model, take(inputs, slice(PROBED_RECORDS)))
    dense = [each.values for each in probe if each.values is not None and not issparse(each.values)]
    widest = max((prod(np.shape(each)[1:]) for each in dense), default=1)
    batches = 1 + inputs.shape[0] * widest // MOST_NUMBERS_IN_A_FORM
    size = -(-inputs.shape[0] // batches)
    return (slice(start, start + size) for start in range(0, inputs.shape[0], size))


def _without(values: set[str], text: str) -> str:
    """A model may name a step or an attribute after a value, such as a site's name."""
    words = text.split(".")
    for i, word in enumerate(words):
        for name in (word, word.partition(" (")[0], word.partition(" is an opaque ")[0]):
            if name in values:
                words[i] = "*" + word.removeprefix(name)
    return ".".join(words)
