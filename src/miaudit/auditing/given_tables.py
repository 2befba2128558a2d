"""The design of an audit whose models have all been trained and queried already."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from miaudit.arrays import Ints
from miaudit.attacks.base import Needs
from miaudit.auditing.design import AuditDesign
from miaudit.config.tasks import task_class
from miaudit.data.dataset import Dataset
from miaudit.errors import InapplicableError
from miaudit.pipeline.design import Setups
from miaudit.signals.table import ScoreTable, hold_table, predicted_classes
from miaudit.specs import Role, ScoreSpec
from miaudit.store.entries import Store
from miaudit.tasks.examples import Examples


class GivenTables(AuditDesign):
    """Every table starts with the candidates. The offline ones go on to the attacker's records."""

    modality = "table"
    gradients = frozenset()
    has_file = False

    def __init__(
        self,
        store: Store,
        seed: int,
        target: ScoreTable,
        online: list[ScoreTable],
        offline: list[ScoreTable],
        training_set: tuple[int, float],
        people: Ints | None,
        label_scales: Sequence[float] = (),
    ) -> None:
        """`training_set` is the target's number of members, and their share of the candidates."""
        count, views, width = target.values.shape
        population = np.arange(count, len(offline[0].labels) if offline else count)
        inside = (
            np.array([each.member for each in online], bool).reshape(len(online), count),
            np.array([each.member for each in offline], bool).reshape(
                len(offline), count + len(population)
            )[:, count:],
        )
        super().__init__(store, seed, *inside, population, "score tables")
        self.task, self.allowance = target.task, replace(self.allowance, views=views)
        self._tables = {self.target: target}
        self._references = {"online": online, "reference": offline}
        kind, inputs = task_class(self.task), np.zeros((count, 0))
        names = [str(i) for i in range(width)] if kind.has_classes else []
        task = kind.of_dataset(Dataset(inputs, target.labels, tuple(names)))
        task.label_scales = label_scales
        no_inputs = Examples(inputs, target.labels, task, 0)
        no_inputs.features = no_inputs.inputs, []
        self.hold_split(*training_set, names, no_inputs, people)
        store.hold("models", self.target, None, {})

    def add_base(self, table: ScoreTable) -> None:
        """Add the base model's table on the candidates."""
        self._tables[self.hold_base(None)] = replace(table, member=None)

    def setups(self, needs: Needs) -> Setups:
        is_derived = needs.extraction or (needs.references and not needs.calibrated)
        if is_derived or needs.queries - {"logits", "prediction"}:
            raise InapplicableError("has to query the model, so score tables will not do.")
        setups = super().setups(needs)
        if needs.base and len(self._offline) and not len(self._online):
            # The shadow's members are among the attacker's records, which the base's table lacks.
            return replace(setups, shadow=None, held_out=())
        return setups

    def reference(self, role: Role, index: int) -> str:
        self._tables[key := f"{role}{index}"] = self._references[role][index]
        self.store.hold("models", key, None, {"seconds": 0.0})
        return self._add_model(key, role, index)

    def add_table(self, spec: ScoreSpec, *helpers: str) -> str:
        table, rows = self._tables[spec.model], self.pools[spec.pool]
        chosen = slice(len(rows)) if spec.pool == "candidates" else rows  # a slice copies nothing
        table = table[chosen]
        hold_table(
            self.store, spec, table if spec.query.kind == "logits" else predicted_classes(table)
        )
        return super().add_table(spec, *helpers)
