"""An attack's input: arrays, with no id, path or seed of the split among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from miaudit.arrays import Floats, Mask, loss_of_margin
from miaudit.config.tasks import task_class
from miaudit.data.tokens import Tokens
from miaudit.errors import AuditError, InapplicableError

if TYPE_CHECKING:
    from miaudit.signals.table import ScoreTable

Reader = Callable[[], "ScoreTable"]


class Outputs:
    """One model's signals, a row for each record."""

    signal: Floats
    """The task's signal, of shape (records, views). Present if the attack asked for logits.

    A model with several outputs has a column for each view and output, with a view's together.
    """
    margin: Floats
    """The signal on a scale that rises with the fit. For classes, both are the margin φ."""
    width = 1
    """How many columns of the signal each view has."""

    def __init__(self, readers: Sequence[Reader], logits: Reader | None = None) -> None:
        """Each reader loads a score table. `logits` is for readers that give only signals."""
        self.queried: dict[str, Floats] = {}
        """The results of other kinds of query, each of shape (records, views, width)."""
        self._objections: dict[str, str] = {}
        for read in readers:
            table = read()
            self._objections[table.kind] = table.objection
            self.task, self.labels = task_class(table.task), table.labels
            self.member: Mask | None = None if table.member is None else table.member.copy()
            if table.kind not in ("logits", "signals"):
                self.queried[table.kind] = table.values
                continue
            is_raw, self._read_logits = table.kind == "logits", logits or read
            signal = self.task.signal(table.values, table.labels) if is_raw else table.values
            self.width = np.atleast_3d(signal).shape[2]
            self.signal = signal.reshape(len(signal), -1)
            self.margin = self.task.margin(self.signal)

    def inspected(self, kind: str) -> Floats:
        """Return each record's score from a query of the file, or raise why there is none."""
        if objection := self._objections[kind]:
            raise InapplicableError(objection)
        return self.queried[kind][:, 0, 0].astype(float)

    @property
    def logits(self) -> Floats:
        """The logits, of shape (records, views, classes). They are read anew, to spare memory."""
        return self._read_logits().values

    @cached_property
    def tokens(self) -> Tokens:
        """A language model's signals for each token."""
        tokens = self._read_logits().tokens
        assert tokens is not None
        return tokens

    @property
    def loss(self) -> Floats:
        """The cross-entropy, averaged over views and outputs."""
        return loss_of_margin(self.margin).mean(axis=1)


@dataclass(frozen=True)
class Trial:
    """A model under attack and its references, all asked about the same records."""

    model: Outputs
    references: Sequence[Outputs] = ()
    population: "Trial | None" = None
    """The same models, asked about records that none of them trained on."""
    inputs: Floats | None = None
    """The records themselves, each as a row of numbers, if the attack asked for every record."""
    scored: slice = field(default_factory=lambda: slice(None))
    """The records to score. The others are there as context."""
    base: Outputs | None = None
    """The model that the others were fine-tuned from, if the attack asked for it."""

    @property
    def trained_on(self) -> Mask:
        """Whether each reference trained on each record: (references, records)."""
        return np.array([reference.member for reference in self.references], bool)

    def mean_out(self, signal: Callable[[Outputs], Floats]) -> Floats:
        """Each record's signal, averaged over the references that did not train on it."""
        out = ~self.trained_on
        if not out.any(axis=0).all():
            raise AuditError("Every record needs a reference that did not train on it.")
        return np.mean([signal(reference) for reference in self.references], axis=0, where=out)


@dataclass(frozen=True)
class Rehearsal:
    """Shadow data: a trial on a model that the attacker trained, whose members are known."""

    trial: Trial
    seed: int
    """For the attack's own randomness."""
    device: str = "cpu"

    @property
    def member(self) -> Mask:
        """Whether the shadow model trained on each scored record."""
        assert self.trial.model.member is not None
        return self.trial.model.member[self.trial.scored]
