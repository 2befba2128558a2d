"""All the answers that an audit's attacks get. The target's membership is not among them."""

from dataclasses import dataclass, field, replace

import numpy as np

from miaudit.arrays import Floats, Ints, Mask
from miaudit.signals.table import ScoreTable

Answers = dict[str, ScoreTable]
"""One model's: `logits`, and a table for each search."""


@dataclass(frozen=True)
class Evidence:
    target: Answers
    """On the candidates."""
    online: list[Answers]
    """References that trained on some candidates, asked about them all."""
    offline: list[Answers]
    """References that trained on none, asked about the candidates and then the attacker's own."""
    share: float
    """The declared share of members among the candidates."""
    labels_only: bool = False
    inputs: Floats | None = None
    queries: dict[str, int] = field(default_factory=dict)
    """What each search cost."""

    @property
    def count(self) -> int:
        return len(self.target["logits"].labels)

    def on_candidates(self, references: list[Answers]) -> list[ScoreTable]:
        return [rows_of(each["logits"], slice(self.count)) for each in references]


def rows_of(table: ScoreTable, rows: Ints | slice) -> ScoreTable:
    member = None if table.member is None else table.member[rows]
    return replace(
        table,
        records=table.records[rows],
        labels=table.labels[rows],
        member=member,
        values=table.values[rows],
    )


def is_right(table: ScoreTable) -> Mask:
    return table.values[:, 0].argmax(axis=1) == table.labels


def trained_on(references: list[Answers]) -> Mask:
    return np.array([each["logits"].member for each in references], bool)
