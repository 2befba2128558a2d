"""Encoding a frame as a matrix of features, and decoding such a matrix."""

import numpy as np
import pandas as pd

from miaudit.arrays import Floats
from miaudit.data.dataset import Spans, check_size

MAX_CATEGORIES = 1_000
ROWS_AT_ONCE = 50_000


class Encoding:
    """The features are standardised numbers, missing-value indicators, then one-hot categories.

    Columns of 0 and 1 are not standardised. Past `most_categories`, a column's rarer values share
    one feature. Stored models are reused only for equal arrays, so the arithmetic must not change.
    """

    def __init__(self, frame: pd.DataFrame, most_categories: int) -> None:
        self._types = frame.dtypes
        self._numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind in "biufMm"]
        self._has_missing = frame[self._numeric].isna().any().to_numpy(bool)
        sample = self._numbers(frame.iloc[:: 1 + len(frame) // ROWS_AT_ONCE])
        finite = np.ma.masked_invalid(sample)
        is_binary = ((sample == 0) | (sample == 1) | finite.mask).all(axis=0)
        self.centre = np.where(is_binary, 0, finite.mean(axis=0).filled(0))
        spread = finite.std(axis=0).filled(0)
        self.spread = np.where(is_binary | (spread == 0), 1, spread)
        self.sources = [*self._numeric, *np.array(self._numeric, object)[self._has_missing]]
        """For each feature, the column that it comes from."""
        self.one_hot: Spans = ()
        self._categories = {}
        for name in frame.columns.difference(self._numeric, sort=False):
            self._categories[name] = values = _commonest(frame[name], most_categories)
            self.one_hot += ((len(self.sources), len(self.sources) + len(values)),)
            self.sources += [name] * len(values)

    def encode(self, frame: pd.DataFrame) -> Floats:
        check_size("The table's features", 4 * len(frame) * len(self.sources))
        features = np.empty((len(frame), len(self.sources)), np.float32)
        for start in range(0, len(frame), ROWS_AT_ONCE):
            rows = frame.iloc[start : start + ROWS_AT_ONCE]
            numbers = (self._numbers(rows) - self.centre) / self.spread
            missing = np.isnan(numbers[:, self._has_missing])
            one_hot = [_one_hot(rows[name], values) for name, values in self._categories.items()]
            blocks = [np.nan_to_num(numbers, copy=False, posinf=0, neginf=0), missing, *one_hot]
            np.concatenate(blocks, axis=1, out=features[start : start + ROWS_AT_ONCE])
        return features

    def decode(self, features: Floats) -> pd.DataFrame:
        """Return the valid records that are nearest to the rows of `features`."""
        count = len(self._numeric)
        numbers = features[:, :count] * self.spread + self.centre
        # A model may know 63.0 as a category, so float32's rounding must not move it.
        error = np.finfo(np.float32).eps * np.abs(numbers - self.centre)
        numbers = np.where(np.abs(numbers - numbers.round()) <= error, numbers.round(), numbers)
        missing = features[:, count : count + self._has_missing.sum()] > 0.5
        numbers[:, self._has_missing] = np.where(missing, np.nan, numbers[:, self._has_missing])
        columns = {
            name: column if self._types[name].kind == "f" else column.round()
            for name, column in zip(self._numeric, numbers.T, strict=True)
        }
        for name, (start, end) in zip(self._categories, self.one_hot, strict=True):
            columns[name] = self._categories[name][features[:, start:end].argmax(axis=1)].to_numpy()
        frame = pd.DataFrame({name: columns[name] for name in self._types.index})
        return frame.astype({name: t for name, t in self._types.items() if t != frame[name].dtype})

    def _numbers(self, frame: pd.DataFrame) -> Floats:
        return frame[self._numeric].to_numpy(float, na_value=np.nan)


def _one_hot(column: pd.Series, values: pd.Index) -> pd.DataFrame:
    """Return an indicator for each of `values`. The last one also stands for any other value."""
    codes = values.get_indexer(column.astype(object).where(column.notna())) % len(values)
    return pd.get_dummies(pd.Categorical.from_codes(codes, range(len(values))))


def _commonest(column: pd.Series, most: int) -> pd.Index:
    """Return a column's values in sorted order or, past `most`, the commonest by their counts."""
    counts = column.astype(object).where(column.notna()).value_counts(dropna=False)
    counts = counts.iloc[np.argsort(counts.index.map(str), kind="stable")]
    if len(counts) > most:
        counts = counts.sort_values(ascending=False, kind="stable")[:most]
    return counts.index.astype(object)
