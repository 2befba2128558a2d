"""The queries of an audit. The target and every reference get the same."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from miaudit.arrays import Floats, Ints
from miaudit.auditing.candidates import Candidates
from miaudit.auditing.classes import Classes
from miaudit.auditing.replies import as_labels, log_probabilities
from miaudit.auditing.subjects.base import Inputs, Subject, take
from miaudit.config.queries import Query
from miaudit.seeds import generator

SHARES_CHANGED = (0.1, 0.2, 0.3, 0.45)


@dataclass(frozen=True)
class Probing:
    candidates: Candidates
    classes: Classes
    attacked: int
    """The first so many candidates."""
    labels_only: bool
    seed: int
    views: int = 1
    """Labels say little, so they are also asked for near each record."""
    searches: dict[str, tuple[Query, int]] = field(default_factory=dict)
    """By attack, a way to measure the distance to the boundary, and the queries it may take."""

    @property
    def labels(self) -> Ints:
        """The class of every record."""
        return self.classes.of_label[self.candidates.labels]

    def answers(self, subject: Subject, inputs: Inputs) -> Floats:
        table = log_probabilities(subject, subject.ask(inputs), self.classes)
        return as_labels(table) if self.labels_only else table

    def logits(self, subject: Subject, rows: Ints, plain: Floats | None = None) -> Floats:
        """Of shape (records, views, classes). `plain` are the answers for view 0, if known."""
        inputs = take(self.candidates.inputs, rows)
        first = self.answers(subject, inputs) if plain is None else plain
        near = (self.answers(subject, self._changed(inputs, v)) for v in range(1, self.views))
        return np.stack([first, *near], axis=1)

    def _changed(self, inputs: Inputs, view: int) -> Inputs:
        """Some of each record's values give way to another record's, so all stay valid."""
        # A stream each, so that a candidate's draws do not depend on how many records follow it.
        whose, which = (generator("view", self.seed, view, part) for part in ("donor", "values"))
        donors = take(self.candidates.inputs, whose.integers(self.attacked, size=inputs.shape[0]))
        share = SHARES_CHANGED[view % len(SHARES_CHANGED)]
        if issparse(inputs):
            difference = donors.astype(float) - inputs
            difference.data *= which.random(difference.nnz) < share
            return (inputs + difference).astype(inputs.dtype)
        swap = which.random(inputs.shape, np.float32) < share
        if isinstance(inputs, pd.DataFrame):
            return inputs.mask(swap, pd.DataFrame(donors).set_axis(inputs.index))
        return np.where(swap, donors, inputs)
