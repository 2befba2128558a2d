"""Which candidates have each string that a model has learnt, such as a term or a category."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, issparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from miaudit.arrays import Array, Ints
from miaudit.models.contents import Part
from miaudit.models.forms import Form

WORD = re.compile(r"\w\w+")
# A short list of settings may share a few words with any text. A vocabulary shares more.
LEAST_WORDS = 20
# So it may with a column's values, unless this share of it are such values.
LEAST_SHARE_OF_VALUES = 0.5


class StringSearch:
    def __init__(self, parts: list[Part], column_names: list[Any]) -> None:
        lists = [(part, _strings(part.values)) for part in parts]
        self._declared = {"", *column_names}.union(*(s for part, s in lists if part.is_declared))
        self._lists = [(part, left) for part, s in lists if (left := s - self._declared)]
        self._known = set[str]().union(*(strings for _, strings in self._lists))
        self._cells: dict[str, list[Ints]] = defaultdict(list)
        self._words: dict[str, list[Ints]] = defaultdict(list)
        self._terms: dict[tuple[int, str], list[Ints]] = defaultdict(list)
        self._vectorizers: set[int] = set()

    def add(self, form: Form, start: int) -> None:
        """Notes who has which string, in a form whose first row is candidate `start`."""
        if form.vectorizer is not None:
            # Its own counts are exact, whatever it does about stems, accents and n-grams.
            self._vectorizers.add(key := id(form.vectorizer))
            counts = csc_array(form.values)
            for term, i in form.vectorizer.vocabulary_.items():
                if len(rows := counts.indices[counts.indptr[i] : counts.indptr[i + 1]]):
                    self._terms[key, term].append(start + rows)
        elif self._known:
            for cell, rows in _cells(form.values):
                if cell in self._known:
                    self._cells[cell].append(start + rows)
                if not form.makers:
                    words = {*WORD.findall(cell), *WORD.findall(cell.lower()), cell.lower()}
                    for word in words & self._known:
                        self._words[word].append(start + rows)

    def found(self) -> Iterator[tuple[Part, Ints]]:
        """For each string, the part that holds it and the candidates that have it."""
        left = set(self._known)
        for part, strings in self._lists:
            if keys := self._vectorizers.intersection(part.holders):
                sources = {s: self._terms.get((min(keys), s), []) for s in strings}
            else:
                cells = strings & self._cells.keys()
                words = (strings & self._words.keys()) - ENGLISH_STOP_WORDS
                is_learnt = len(cells) >= max(2, LEAST_SHARE_OF_VALUES * len(strings))
                if len(words - cells) >= LEAST_WORDS:
                    both = (self._cells, self._words)
                    sources = {s: [r for d in both for r in d.get(s, ())] for s in cells | words}
                elif is_learnt or len(cells) >= LEAST_WORDS:
                    sources = {s: self._cells[s] for s in cells}
                else:
                    continue
            for string in sorted(left.intersection(sources)):
                if rows := sources[string]:
                    left.remove(string)
                    yield part, np.unique(np.concatenate(rows))


def strings_in(values: Any) -> set[str]:
    return set[str]().union(*map(_strings, _columns(values)))


def _strings(values: Any) -> set[str]:
    # A data frame's columns of strings are parts of their own.
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "OUT"):
        return set()
    return {each for each in np.asarray(values).ravel().tolist() if isinstance(each, str)}


def _columns(values: Any) -> Iterator[Array]:
    """Those that may hold strings."""
    if isinstance(values, pd.DataFrame):
        yield from (c.to_numpy(object) for _, c in values.items() if c.dtype.kind in "OUT")
    elif not issparse(values) and (values := np.asarray(values)).dtype.kind in "OUT":
        yield from values.reshape(len(values), -1).astype(object, copy=False).T


def _cells(values: Any) -> Iterator[tuple[str, Ints]]:
    """Each column's distinct strings, with their rows."""
    for column in _columns(values):
        try:
            codes, distinct = pd.factorize(column)
        except TypeError:  # cells that are lists, say
            continue
        order = np.argsort(codes, kind="stable")
        starts = np.searchsorted(codes[order], np.arange(len(distinct) + 1))
        for i, cell in enumerate(distinct):
            if isinstance(cell, str):
                yield cell, order[starts[i] : starts[i + 1]]
