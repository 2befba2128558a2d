"""The attack stage: fit on the shadow, then score the target's candidates."""

import logging
from typing import Any

import numpy as np

from miaudit.arrays import Floats, Mask
from miaudit.attacks.base import Attack, ShadowFreeAttack
from miaudit.attacks.combined import Combined, Part
from miaudit.attacks.evidence import Rehearsal
from miaudit.attacks.loading import TrialLoader
from miaudit.attacks.people import person_scorer
from miaudit.attacks.registry import attack_class
from miaudit.data.splits import load_split
from miaudit.errors import AuditError, InapplicableError
from miaudit.specs import AttackSpec
from miaudit.store.entries import Store

log = logging.getLogger(__name__)

FILE = "scores.npz"


def run_attacks(store: Store, specs: list[AttackSpec], device: str) -> None:
    load = TrialLoader(store)
    for spec in specs:
        if not store.has("attacks", spec.key):
            log.debug("Fitting %s", spec.name)
            with store.create("attacks", spec.key) as entry:
                try:
                    run = _combine(store, spec) if spec.parts else _run(spec, load, device)
                    if spec.people and not spec.parts:
                        run = _by_person(store, spec, run)
                    np.savez(entry.folder / FILE, **run)
                except InapplicableError as error:  # the other attacks of its job go on
                    log.log(
                        logging.DEBUG if spec.parts else logging.INFO, "%s %s", spec.name, error
                    )
                    entry.facts["objection"] = str(error)


def load_objection(store: Store, key: str) -> str | None:
    """Return why the attack stepped aside, if it did. It then has no scores."""
    return store.facts("attacks", key).get("objection")


def load_scores(store: Store, key: str) -> tuple[Floats, list[tuple[Mask, Floats]], float | None]:
    """The target's scores, each held-out model's members and scores, and any own threshold.

    They are by unit: there is one for each record, or for each person.
    """
    with np.load(store.file("attacks", key, FILE)) as saved:
        count = sum(name.startswith("member") for name in saved)
        held_out = [(saved[f"member{i}"], saved[f"scores{i}"]) for i in range(count)]
        return (
            saved["target"],
            held_out,
            float(saved["threshold"]) if "threshold" in saved else None,
        )


def load_record_scores(store: Store, key: str) -> Floats | None:
    """Return the records' scores from which the target's scores by person were made, if any."""
    with np.load(store.file("attacks", key, FILE)) as saved:
        return saved.get("records")


def _by_person(store: Store, spec: AttackSpec, run: dict[str, Any]) -> dict[str, Any]:
    """Turn an attack's scores of records into scores of people."""
    assert spec.people is not None
    attack = attack_class(spec.name).model_validate(spec.settings)
    split, records = load_split(store, spec.people.split), run["target"]
    score = person_scorer(attack, (run["member0"], run["scores0"]) if spec.held_out else None)
    saved = {"records": records, "target": score(records, split.units("candidates", len(records)))}
    if "threshold" in run and attack.one_record_suffices:
        saved["threshold"] = run["threshold"]
    for i, pool in enumerate(spec.people.held_out):
        people = split.units(pool, len(run[f"scores{i}"]))
        saved[f"scores{i}"] = score(run[f"scores{i}"], people)
        saved[f"member{i}"] = run[f"member{i}"][people.starts]
    return saved


def _combine(store: Store, spec: AttackSpec) -> dict[str, Any]:
    attack, parts = attack_class(spec.name).model_validate(spec.settings), {}
    assert isinstance(attack, Combined)
    for name, part in spec.parts.items():
        if not load_objection(store, part.key):
            target, held_out, _ = load_scores(store, part.key)
            parts[name] = Part(attack_class(name), part.reads_file, target, [*held_out, None][0])
    count = max((len(part.target) for part in parts.values()), default=0)
    target, shadow = attack.combine({n: p for n, p in parts.items() if len(p.target) == count})
    return {"target": target} | ({"member0": shadow[0], "scores0": shadow[1]} if shadow else {})


def _run(spec: AttackSpec, load: TrialLoader, device: str) -> dict[str, Any]:
    attack = attack_class(spec.name).model_validate(spec.settings)
    load.for_attack(spec)
    saved: dict[str, Any]
    if isinstance(attack, ShadowFreeAttack):
        trial = load(spec.target)
        saved = {"target": attack.score(trial), "threshold": attack.threshold(trial)}
    else:
        assert isinstance(attack, Attack)
        # An attack that learns nothing needs no shadow, and does not look at the one that it gets.
        scorer = attack.fit(Rehearsal(load(spec.shadow or spec.target), spec.seed, device))
        saved = {"target": scorer(trial := load(spec.target))}
        for i, shadow in enumerate(map(load, spec.held_out)):
            assert shadow.model.member is not None
            saved |= {
                f"scores{i}": scorer(shadow),
                f"member{i}": shadow.model.member[shadow.scored],
            }
    is_one_each = saved["target"].shape == trial.model.labels[trial.scored].shape
    if not (is_one_each and all(np.isfinite(values).all() for values in saved.values())):
        raise AuditError(f"The attack {spec.name} did not give each record one finite score.")
    return saved
