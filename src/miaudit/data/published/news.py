"""AG News's test items, as texts to fine-tune a language model on."""

import csv
from pathlib import Path

import numpy as np

from miaudit.data.dataset import Dataset


def read_ag_news(paths: list[Path]) -> Dataset:
    with paths[0].open(encoding="utf-8", newline="") as file:
        texts = [[f"{title}. {description}"] for _, title, description in csv.reader(file)]
    return Dataset(np.array(texts), np.zeros(len(texts)), (), task="causal_lm")
