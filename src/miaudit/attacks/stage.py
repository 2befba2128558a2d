"""The attack stage: fit on the rehearsal, then score the target's candidates."""

import logging
from functools import cache, partial
from typing import Any

import numpy as np

from miaudit.arrays import Floats
from miaudit.attacks.base import Attack, UnrehearsedAttack
from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.attacks.registry import attack_class
from miaudit.data.dataset import load_dataset
from miaudit.errors import AuditError
from miaudit.signals.table import load_margins, load_table
from miaudit.specs import AttackSpec, TrialSpec
from miaudit.store.entries import Store

log = logging.getLogger(__name__)

FILE = "scores.npz"


def run_attacks(store: Store, specs: list[AttackSpec], device: str) -> None:
    for spec in specs:
        if not store.has("attacks", spec.key):
            log.debug("Fitting %s", spec.name)
            _run(store, spec, device)


def _run(store: Store, spec: AttackSpec, device: str) -> None:
    attack = attack_class(spec.name).model_validate(spec.settings)
    saved: dict[str, Any]
    load = _TrialLoader(store)
    with store.create("attacks", spec.key) as entry:
        if isinstance(attack, UnrehearsedAttack):
            trial = load(spec.target)
            saved = {"target": attack.score(trial), "threshold": attack.threshold(trial)}
        else:
            assert isinstance(attack, Attack)
            assert spec.rehearsal is not None
            rehearsal = Rehearsal(load(spec.rehearsal, spec.data), spec.seed, device)
            scorer = attack.fit(rehearsal)
            trial = load(spec.target, spec.data)
            saved = {
                "target": scorer(trial),
                "rehearsal": scorer(rehearsal.trial),
                "rehearsal_member": rehearsal.member,
            }
        check_scores(spec.name, trial, *saved.values())
        np.savez(entry.folder / FILE, **saved)


def check_scores(name: str, trial: Trial, scores: Floats, *others: Floats) -> None:
    one_each = scores.shape == trial.model.labels[trial.scored].shape
    if not (one_each and all(np.isfinite(values).all() for values in (scores, *others))):
        raise AuditError(f"The attack {name} did not give each record one finite score.")


class _TrialLoader:
    """Trials that share a model's tables read them once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._outputs = cache(self._read)

    def _read(self, *tables: tuple[str, tuple[str, ...]]) -> Outputs:
        readers = [
            partial(load_margins if kind == "logits" else load_table, self._store, *keys)
            for kind, keys in tables
        ]
        return Outputs(readers, partial(load_table, self._store, *dict(tables).get("logits", ())))

    def __call__(self, spec: TrialSpec, data: tuple[str, ...] = ()) -> Trial:
        store, keys = self._store, next(iter(spec.model.values()))
        ends = np.cumsum([0, *(store.facts("scores", key)["records"] for key in keys)]).tolist()
        inputs = None
        if data and (dataset := load_dataset(store, list(data))).modality != "text":
            inputs = dataset.inputs[load_table(store, *keys).records].reshape(ends[-1], -1)
        return Trial(
            self._outputs(*spec.model.items()),
            [self._outputs(*tables.items()) for tables in spec.references],
            self(spec.population) if spec.population else None,
            inputs,
            slice(ends[spec.scored], ends[spec.scored + 1]),
        )
