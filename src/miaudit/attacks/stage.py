"""The attack stage: fit on the shadow, then score the target's candidates."""

import logging
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from miaudit.arrays import Floats, Mask
from miaudit.attacks.base import Attack, Scorer, ShadowFreeAttack
from miaudit.attacks.combined import Combined, Part
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.folds import paired, sides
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
                    if "folds" in run:
                        run = _pool_folds(run, spec.target in spec.folds)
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
    if spec.folds:
        people = split.units("candidates", len(records))
        saved["folds"] = [score(each, people) for each in run["folds"]]
        saved["inside"] = run["inside"][:, people.starts]
        if spec.target in spec.folds:
            saved["records"] = paired(np.array(run["folds"]), run["inside"])[sides(len(records))]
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
    trial = _without_membership(load(spec.target))
    saved: dict[str, Any]
    scorer: Scorer
    if isinstance(attack, ShadowFreeAttack):
        scorer = attack.score
        saved = {"target": scorer(trial), "threshold": attack.threshold(trial)}
    else:
        assert isinstance(attack, Attack)
        # An attack that learns nothing needs no shadow, and does not look at the one that it gets.
        scorer = attack.fit(
            Rehearsal(load(spec.shadow) if spec.shadow else trial, spec.seed, device)
        )
        saved = {"target": scorer(trial)}
        for i, shadow in enumerate(map(load, spec.held_out)):
            assert shadow.model.member is not None
            saved |= {
                f"scores{i}": scorer(shadow),
                f"member{i}": shadow.model.member[shadow.scored],
            }
    is_one_each = saved["target"].shape == trial.model.labels[trial.scored].shape[:1]
    if is_one_each and spec.folds:
        saved["folds"] = [
            saved["target"] if fold == spec.target else scorer(_without_membership(load(fold)))
            for fold in spec.folds
        ]
        saved["inside"] = np.array([load(fold).model.member for fold in spec.folds])
    if not (is_one_each and all(np.isfinite(values).all() for values in saved.values())):
        raise AuditError(f"The attack {spec.name} did not give each record one finite score.")
    return saved


def _pool_folds(run: dict[str, Any], target_is_a_fold: bool) -> dict[str, Any]:
    """Give each unit a score as a member, and one as a non-member of a fold model."""
    scores, inside = np.array(run.pop("folds")), run.pop("inside")
    return run | {"target": paired(scores, inside, None if target_is_a_fold else run["target"])}


def _without_membership(trial: Trial) -> Trial:
    """Hide the attacked model's members from the attack. A fold model's tables list them."""
    if trial.model.member is None:
        return trial
    model = copy(trial.model)
    model.member = None
    population = trial.population and _without_membership(trial.population)
    return replace(trial, model=model, population=population)
