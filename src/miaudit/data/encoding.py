"""A frame as a matrix of features, and back."""

import numpy as np
import pandas as pd

from miaudit.arrays import Floats
from miaudit.data.dataset import Spans, check_size

MAX_CATEGORIES = 1_000
ROWS_AT_ONCE = 50_000


class Encoding:
    """Numbers are standardised, with a bit where some are missing. Categories are spread one-hot.

    Past `most_categories`, a column's rarer values share one feature.
    """

    def __init__(self, frame: pd.DataFrame, most_categories: int) -> None:
        self._types = frame.dtypes
        self._numeric = [name for name, kind in frame.dtypes.items() if kind.kind in "biufMm"]
        sample = self._numbers(frame.iloc[:: 1 + len(frame) // ROWS_AT_ONCE])
        self._gapped = frame[self._numeric].isna().any().to_numpy(bool)
        known = np.ma.masked_invalid(sample)
        are_bits = ((sample == 0) | (sample == 1) | known.mask).all(axis=0)
        self.centre = np.where(are_bits, 0, known.mean(axis=0).filled(0))
        spread = known.std(axis=0).filled(0)
        self.spread = np.where(are_bits | (spread == 0), 1, spread)
        self._categories = {
            name: _commonest(frame[name], most_categories)
            for name in frame.columns.difference(self._numeric, sort=False)
        }
        self.sources = [*self._numeric, *np.array(self._numeric, object)[self._gapped]]
        """For each feature, the column that it comes from."""
        spans = []
        for name, values in self._categories.items():
            spans.append((len(self.sources), len(self.sources) + len(values)))
            self.sources += [name] * len(values)
        self.one_hot: Spans = tuple(spans)

    def encode(self, frame: pd.DataFrame) -> Floats:
        check_size("The table's features", 4 * len(frame) * len(self.sources))
        features = np.zeros((len(frame), len(self.sources)), np.float32)
        for start in range(0, len(frame), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            numbers = (self._numbers(frame.iloc[rows]) - self.centre) / self.spread
            count, gaps = numbers.shape[1], np.isnan(numbers[:, self._gapped])
            features[rows, :count] = np.nan_to_num(numbers, copy=False, posinf=0, neginf=0)
            features[rows, count : count + gaps.shape[1]] = gaps
        for (name, values), (start, _) in zip(self._categories.items(), self.one_hot, strict=True):
            codes = values.get_indexer(frame[name].astype(object).where(frame[name].notna()))
            features[np.arange(len(frame)), start + codes % len(values)] = 1
        return features

    def decode(self, features: Floats) -> pd.DataFrame:
        count = len(self._numeric)
        numbers = features[:, :count] * self.spread + self.centre
        # A model may know 63.0 as a category, so float32's rounding must not move it.
        error = np.finfo(np.float32).eps * np.abs(numbers - self.centre)
        numbers = np.where(np.abs(numbers - numbers.round()) <= error, numbers.round(), numbers)
        absent = features[:, count : count + self._gapped.sum()] > 0.5
        numbers[:, self._gapped] = np.where(absent, np.nan, numbers[:, self._gapped])
        columns = {
            name: column if self._types[name].kind == "f" else column.round()
            for name, column in zip(self._numeric, numbers.T, strict=True)
        }
        for (name, values), (start, end) in zip(
            self._categories.items(), self.one_hot, strict=True
        ):
            columns[name] = values[features[:, start:end].argmax(axis=1)].to_numpy()
        frame = pd.DataFrame({name: columns[name] for name in self._types.index})
        return frame.astype({name: t for name, t in self._types.items() if t != frame[name].dtype})

    def _numbers(self, frame: pd.DataFrame) -> Floats:
        return frame[self._numeric].to_numpy(float, na_value=np.nan)


def _commonest(column: pd.Series, most: int) -> pd.Index:
    """In sorted order; if some are left out, the rarest of those kept comes last."""
    counts = column.astype(object).where(column.notna()).value_counts(dropna=False)
    counts = counts.iloc[np.argsort(counts.index.map(str), kind="stable")]
    if len(counts) > most:
        counts = counts.sort_values(ascending=False, kind="stable")[:most]
    return counts.index.astype(object)
