"""Encoding columns of free text as a matrix of features."""

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from miaudit.arrays import Floats
from miaudit.data.dataset import check_size

MOST_TEXTS_A_RECORD = 2
MOST_TERMS = 1_000
# Case, punctuation and unusual spacing count too: they give away where a text came from.
TERM = r"\w+|[^\w\s]|\s\s+|[^\S ]"
CHARACTER_KINDS = ("[A-Z]", "[0-9]", r"\s", r"[!-/:-@]", r"[^ -~]")


def holds_texts(frame: pd.DataFrame, most_categories: int) -> bool:
    """Return whether each record is a text or a pair of texts, too varied to be categories."""
    return (
        frame.shape[1] <= MOST_TEXTS_A_RECORD
        and all(infer_dtype(column) == "string" for _, column in frame.items())
        and frame.nunique().max() > most_categories
    )


class TextEncoding:
    """The features are a text's length, its mix of characters, and the common terms that it has."""

    def __init__(self, frame: pd.DataFrame) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        self._terms = CountVectorizer(
            lowercase=False,
            token_pattern=TERM,
            binary=True,
            max_features=MOST_TERMS,
            dtype=np.int32,
        ).fit(_joined(frame))
        self.sources = [name for name in frame for _ in range(1 + len(CHARACTER_KINDS))]
        """For each feature, what it comes from. No term is named, since terms are data."""
        self.sources += ["the words"] * len(self._terms.vocabulary_)

    def encode(self, frame: pd.DataFrame) -> Floats:
        check_size("The texts' features", 4 * len(frame) * len(self.sources))
        columns = []
        for _, column in frame.items():
            texts = column.fillna("").astype(str).str
            length = 1 + texts.len()
            columns += [np.log(length), *(texts.count(kind) / length for kind in CHARACTER_KINDS)]
        terms = self._terms.transform(_joined(frame)).astype(np.float32).toarray()
        return np.hstack([np.transpose(columns), terms], dtype=np.float32)


def _joined(frame: pd.DataFrame) -> list[str]:
    return [" ".join(map(str, row)) for row in frame.to_numpy()]
