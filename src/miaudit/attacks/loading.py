"""Loading an attack's input from score tables."""

from functools import cache, partial
from typing import Self

import numpy as np

from miaudit.arrays import Floats
from miaudit.attacks.evidence import Outputs, Trial
from miaudit.attacks.registry import attack_class
from miaudit.errors import InapplicableError
from miaudit.signals.table import ScoreTable, load_signals, load_table
from miaudit.signals.zeros import common_floor, floored, least_values
from miaudit.specs import AttackSpec, Tables, TrialSpec
from miaudit.store.entries import Store
from miaudit.threads import in_threads


class TrialLoader:
    """Reads each model's tables once for all the trials, and all the attacks, that share them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._least = cache(lambda key: least_values(load_table(store, key)))
        self._outputs: dict[str, Outputs] = {}
        self._trials: dict[str, Trial] = {}
        self._floor: Floats | None = None
        self._data: tuple[str, ...] = ()

    def for_attack(self, spec: AttackSpec) -> Self:
        """Prepare to load the trials of `spec`, and free the tables that it does not use."""
        models = [model for trial in spec.trials() for model in trial.models()]
        keys = {key for model in models for key in model.get("logits", ())}
        has_zeros = any(self._store.facts("scores", key).get("zeros") for key in keys)
        floor = common_floor(map(self._least, keys)) if has_zeros else None
        wanted = set(map(repr, models)) if np.array_equal(floor, self._floor) else set()  # type: ignore[arg-type]
        self._outputs = {name: self._outputs[name] for name in wanted & self._outputs.keys()}
        self._trials, self._floor, self._data = {}, floor, spec.data
        needs_direction = keys and not attack_class(spec.name).learns_direction
        if needs_direction and not self(spec.target).model.task.has_direction:
            self._orient(spec)
        return self

    def _orient(self, spec: AttackSpec) -> None:
        """Turn each column of the margins the way that training moves it in the other models."""
        for trial in spec.trials():
            self(trial)
        attacked = [self(trial).model for trial in (spec.target, *spec.folds)]
        rises = [
            each.signal[each.member].mean(axis=0) - each.signal[~each.member].mean(axis=0)
            for each in self._outputs.values()
            if each not in attacked and each.member is not None and 0 < each.member.mean() < 1
        ]
        if not rises:
            raise InapplicableError(
                "needs references to show which way training moves the outputs."
            )
        direction = np.where(np.mean(rises, axis=0) < 0, -1, 1)
        for each in self._outputs.values():
            each.margin = direction * each.task.margin(each.signal)

    def __call__(self, spec: TrialSpec) -> Trial:
        if (name := repr(spec)) not in self._trials:
            self._trials[name] = self._trial(spec)
        return self._trials[name]

    def _trial(self, spec: TrialSpec) -> Trial:
        asked = spec.model, *spec.references, *filter(None, [spec.base])
        models = {repr(each): each for each in asked}
        new = [name for name in models if name not in self._outputs]
        self._outputs |= zip(new, in_threads(self._read, map(models.__getitem__, new)), strict=True)
        keys = next(iter(spec.model.values()))
        ends = np.cumsum([0, *(self._store.facts("scores", key)["records"] for key in keys)])
        return Trial(
            self._outputs[repr(spec.model)],
            [self._outputs[repr(each)] for each in spec.references],
            self(spec.population) if spec.population else None,
            self._inputs(keys) if self._data else None,
            slice(*ends[spec.scored : spec.scored + 2].tolist()),
            self._outputs[repr(spec.base)] if spec.base else None,
        )

    def _read(self, tables: Tables) -> Outputs:
        store, floor = self._store, self._floor

        def logits() -> ScoreTable:
            table = load_table(store, *tables["logits"])
            return table if floor is None else floored(table, floor)

        readers = {kind: partial(load_table, store, *keys) for kind, keys in tables.items()}
        if "logits" in tables:
            signals = partial(load_signals, store, *tables["logits"])
            readers["logits"] = signals if floor is None else partial(logits)
        return Outputs(list(readers.values()), logits)

    def _inputs(self, keys: tuple[str, ...]) -> Floats | None:
        from miaudit.tasks.examples import load_examples

        features = load_examples(self._store, list(self._data)).features[0]
        rows = load_signals(self._store, *keys).records
        return features[rows] if features.size and rows.max() < len(features) else None
