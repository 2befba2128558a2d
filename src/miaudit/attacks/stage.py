"""The attack stage: fit on the rehearsal, then score the target's candidates."""

import logging
from functools import partial

import numpy as np

from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.attacks.registry import attack_class
from miaudit.errors import AuditError
from miaudit.signals.table import load_table
from miaudit.specs import AttackSpec, Tables, TrialSpec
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
    with store.create("attacks", spec.key) as entry:
        rehearsal = Rehearsal(_load_trial(store, spec.rehearsal), spec.seed, device)
        scorer = attack.fit(rehearsal)
        trial = _load_trial(store, spec.target)
        target, rehearsed = scorer(trial), scorer(rehearsal.trial)
        if target.shape != trial.model.labels.shape or not np.isfinite([target, rehearsed]).all():
            raise AuditError(f"The attack {spec.name} did not give each record one finite score.")
        np.savez(
            entry.folder / FILE,
            target=target,
            rehearsal=rehearsed,
            rehearsal_member=rehearsal.member,
        )


def _load_trial(store: Store, spec: TrialSpec) -> Trial:
    def outputs(tables: Tables) -> Outputs:
        return Outputs([partial(load_table, store, key) for key in tables.values()])

    return Trial(
        outputs(spec.model),
        [outputs(tables) for tables in spec.references],
        _load_trial(store, spec.population) if spec.population else None,
    )
