"""`boundary` and `lomime` on a user's model: distances, measured through its labels."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse

from miaudit.arrays import Floats, Ints
from miaudit.auditing.features import as_frame
from miaudit.auditing.probing import Probing
from miaudit.auditing.subjects.base import Subject, take
from miaudit.config.extraction import Extraction
from miaudit.config.queries import Linearised, Walks
from miaudit.config.recipe import Mlp, Recipe
from miaudit.data.dataset import Dataset
from miaudit.data.encoding import Encoding
from miaudit.data.tables import MAX_CATEGORIES
from miaudit.extraction.distance.measure import measure
from miaudit.extraction.domain import Domain
from miaudit.extraction.flat import FlatModel
from miaudit.extraction.log import QueryLog
from miaudit.extraction.oracle import LabelOracle
from miaudit.extraction.rounds import Extractor
from miaudit.models.build import build_network
from miaudit.models.feed import Feed
from miaudit.store.entries import Store

SURROGATE = Recipe(network=Mlp(hidden=(128,), activation="tanh", dropout=0, initial="pytorch"))


def distances(subject: Subject, probing: Probing, attack: str) -> tuple[Floats, int]:
    """For each attacked candidate; and the queries that it took."""
    query, budget = probing.searches[attack]
    assert isinstance(query, Walks | Linearised)
    inputs = take(probing.candidates.inputs, slice(probing.candidates.count))
    encoding = Encoding(as_frame(inputs), MAX_CATEGORIES)
    dataset = Dataset(encoding.encode(as_frame(inputs)), probing.labels, (), encoding.one_hot)
    domain, rows = Domain.of(dataset), np.arange(probing.attacked)

    def labels_of(flat: Floats) -> Ints:
        frame = encoding.decode(flat)
        if not isinstance(inputs, pd.DataFrame):
            frame = frame.to_numpy(inputs.dtype).reshape(-1, *inputs.shape[1:])
            frame = type(inputs)(frame) if issparse(inputs) else frame
        return probing.answers(subject, frame).argmax(axis=1)

    own = dataset.flat(rows), dataset.labels[rows], domain, query, probing.seed
    if isinstance(query, Walks):
        values, _, queries = measure(labels_of, *own)
        return values, queries
    surrogate, queries = _extract(labels_of, dataset, domain, budget, probing)
    return measure(surrogate, *own)[0], queries


def _extract(
    target: Callable[[Floats], Ints],
    dataset: Dataset,
    domain: Domain,
    budget: int,
    probing: Probing,
) -> tuple[FlatModel, int]:
    # The last candidates start it off: a random sample, like the first.
    real = dataset.inputs[-Extraction().auxiliary :]
    settings = Extraction(auxiliary=len(real))
    network = build_network(SURROGATE, (domain.width,), len(probing.classes.names), probing.seed)
    start = FlatModel(network, Feed(real, torch.device("cpu")))
    # An endpoint keeps its own log, and any other model may have changed by the next audit.
    with tempfile.TemporaryDirectory() as folder:
        log = QueryLog(Store(Path(folder)), "log", domain, budget)
        oracle = LabelOracle(target, None, budget, log)
        extractor = Extractor(oracle, log, real, SURROGATE, settings, probing.seed)
        (result,) = extractor.extract(start, [budget])
    return result.surrogate, result.queries
