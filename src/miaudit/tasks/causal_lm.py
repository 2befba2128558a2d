"""Causal language modelling. A record is a text, and has no label.

The values sum up a text's tokens. The signal is the log-odds of their mean log-probability, so the
loss is the model's own.
"""

from typing import TYPE_CHECKING, Self

import numpy as np

from miaudit.arrays import Array, Floats, loss_of_margin
from miaudit.data.tokens import Tokens
from miaudit.tasks.base import Task

if TYPE_CHECKING:
    from miaudit.models.base import Model
    from miaudit.records.labels import Labels
    from miaudit.records.records import Records

VALUES = ("mean_log_p", "share_ranked_first", "length", "compressed_length")
SMALLEST_LOSS = 1e-7  # keeps the signal finite for a text that the model is sure of


def text_values(tokens: Tokens, compressed_lengths: Array) -> Floats:
    """Return a row of `VALUES` for each text."""
    means = tokens.mean(tokens.log_p), tokens.mean(tokens.ranked_first)
    return np.column_stack([*means, tokens.lengths, compressed_lengths]).astype(np.float32)


class CausalLm(Task):
    name = "causal_lm"
    utility_name = "log_likelihood"
    utility_title = "log-likelihood per token"
    has_tokens = True
    needs_labels = False
    standardises_labels = False

    @staticmethod
    def signal(values: Floats, labels: Array) -> Floats:
        log_p = np.minimum(values[:, :, VALUES.index("mean_log_p")], -SMALLEST_LOSS, dtype=float)
        return log_p - np.log(-np.expm1(log_p))

    @staticmethod
    def fit(margin: Floats) -> Floats:
        """Minus the loss. A token's probability is so small that 0.01 of it would be much."""
        return -loss_of_margin(margin)

    @staticmethod
    def utility(values: Floats, labels: Array) -> Floats:
        """Minus the log of the perplexity, so a gap of 0.05 is 5% of the perplexity."""
        return values[:, 0, VALUES.index("mean_log_p")].astype(float)

    @classmethod
    def read_labels(cls, records: "Records", classes: Array | None) -> "Labels":
        from miaudit.records.labels import Labels

        return Labels(np.zeros(len(records.about), int), [""], [""])

    @classmethod
    def of_labels(cls, labels: "Labels") -> tuple[Self, Array]:
        return cls(), np.zeros(len(labels.keys))

    def tokens(self, predictions: Array) -> Tokens:
        return Tokens.of_texts(predictions["tokens"])

    def values(self, model: "Model", predictions: Array) -> Floats:
        tokens = self.tokens(predictions)
        if empty := int((tokens.lengths == 0).sum()):
            raise model.error(f"has no token to score in {empty:,} of the records. Remove them.")
        if not np.isfinite(tokens.values).all():
            raise model.error("gives log-probabilities that are not finite. Did it diverge?")
        return text_values(tokens, predictions["compressed_length"])

    def targets(self, labels: Array) -> None:
        return None
