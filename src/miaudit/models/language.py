"""The interface of a causal language model."""

import zlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from miaudit.arrays import Array, Floats, Ints
from miaudit.data.inputs import Inputs
from miaudit.models.base import Model

PREDICTION = np.dtype([("tokens", object), ("compressed_length", int)])


class LanguageModel(Model):
    task = "causal_lm"

    @abstractmethod
    def predict_batch(self, inputs: Any) -> Sequence[Floats]:
        """Return for each record its scored tokens' signals: a row of `tokens.SIGNALS` each."""

    @abstractmethod
    def texts(self, inputs: Inputs) -> Sequence[str]:
        """Return the text of each record that is scored."""

    def pieces(self, inputs: Inputs) -> list[list[tuple[str, bool]]] | None:
        """Return each record's tokens as text, each with whether it is scored, if that is known."""
        return None

    def learnt_tokens(self, inputs: Inputs) -> list[Ints]:
        """Return the ids of each record's tokens that were added to the base's vocabulary."""
        return []

    def predict(self, inputs: Inputs) -> Array:
        """Return a `PREDICTION` for each record. All go to `predict_batch` at once."""
        predictions = np.empty(len(inputs), PREDICTION)
        scored = zip(self.predict_batch(self.prepare(inputs)), self.texts(inputs), strict=True)
        for i, (signals, text) in enumerate(scored):
            predictions[i] = signals, len(zlib.compress(text.encode(errors="replace")))
        return predictions
