"""A language model that counts pairs of words, and texts for it. It trains in no time."""

import numpy as np
import pandas as pd

from miaudit.data.tokens import SIGNALS
from miaudit.models.base import TrainingFunction
from miaudit.models.language import LanguageModel

WORDS = 60
ON_TOKENS = ("zlib", "min_k", "min_k_pp", "base_ratio", "windows", "error_zone", "midpoint")


def make_texts(count, seed, lengths=(2, 60)):
    """Texts whose words are numbers, the small ones commoner."""
    rng, odds = np.random.default_rng(seed), 1 / np.arange(3, WORDS + 3)
    texts = (rng.choice(WORDS, n, p=odds / odds.sum()) for n in rng.integers(*lengths, count))
    return np.array([" ".join(map(str, words)) for words in texts], object)


def pairs(text):
    words = np.array(text.split(), int)
    return words[:-1], words[1:]


class Bigrams(LanguageModel):
    name = "bigrams"

    def __init__(self, texts=(), weight=1.0):
        counts = np.tile(20 / np.arange(3, WORDS + 3), (WORDS, 1))
        for text in np.ravel(texts):
            np.add.at(counts, pairs(text), weight)
        self.log_p, self.weight = np.log(counts / counts.sum(1, keepdims=True)), weight
        self.asked = 0

    def texts(self, inputs):
        return list(np.ravel(inputs))

    def predict_batch(self, inputs):
        self.asked += len(inputs)
        p = np.exp(self.log_p)
        mean = (p * self.log_p).sum(1)
        deviation = np.sqrt((p * self.log_p**2).sum(1) - mean**2)
        others = np.column_stack([self.log_p.max(1), mean, deviation])
        return [np.c_[self.log_p[a, b], others[a]] for a, b in map(pairs, self.texts(inputs))]

    def base_model(self):
        return Bigrams()

    def training_function(self):
        return TrainingFunction(
            "bigram models", lambda texts, *_: Bigrams(texts, self.weight), lambda: self.weight
        )


def write_tokens(path, signals, member=None, **columns):
    """Write a table as a user would, from an array of shape (tokens, 4) for each text."""
    lists = {name: [each[:, i] for each in signals] for i, name in enumerate(SIGNALS)}
    table = pd.DataFrame({"record": np.arange(len(signals))} | lists | columns)
    (table if member is None else table.assign(member=member)).to_parquet(path)
    return path
