"""Generated sentences, for trying a text study without downloading a data set."""

from itertools import product
from pathlib import Path

import numpy as np

from miaudit.data.dataset import Dataset

SPEAKERS = ("my aunt", "the driver", "a student", "our doctor", "the mayor", "his neighbour")
THINGS = ("film", "soup", "concert", "hotel", "lecture", "novel", "garden", "bicycle", "map", "tea")
VERDICTS = {
    "good": ("lovely", "superb", "fine", "splendid", "pleasant"),
    "bad": ("awful", "dull", "poor", "dreadful", "tedious"),
}
MISLABELLED = 0.2  # the share of labels that a model can fit only by memorising them


def make_reviews(_paths: list[Path]) -> Dataset:
    records = [
        (f"{speaker} found the {thing} {word}", label)
        for label, words in VERDICTS.items()
        for speaker, thing, word in product(SPEAKERS, THINGS, words)
    ]
    texts, labels = map(np.array, zip(*records, strict=True))
    flipped = np.random.default_rng(0).random(len(labels)) < MISLABELLED
    return Dataset.labelled(texts[:, None], np.where(flipped, labels[::-1], labels))
