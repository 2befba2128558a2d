"""Running the attacks, and choosing the headline on the attacker's own models."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Floats
from miaudit.attacks.base import Attack, UnrehearsedAttack
from miaudit.attacks.evidence import Rehearsal
from miaudit.attacks.registry import attack_class
from miaudit.attacks.stage import check_scores
from miaudit.auditing.evidence import Evidence
from miaudit.auditing.staging import InapplicableError, Stage, Stager, needs_of
from miaudit.evaluation.roc import Roc
from miaudit.seeds import derive_seed

log = logging.getLogger(__name__)

# Strongest first, as they usually are. It decides where the references cannot.
PREFERENCE = (
    *("rotation_online", "lira_online", "rotation_offline", "rapid", "rapid_lira"),
    *("lira_offline", "rmia", "watson", "boundary", "lomime", "loss", "gap"),
)
JUDGED_FPRS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
UNREHEARSED_SETTINGS = {"rmia": {"a": 0.3}}


@dataclass(frozen=True)
class Outcome:
    scores: Floats
    rehearsed: Roc | None
    models: int
    online: bool
    queries: int


def default_attacks(labels_only: bool, from_tables: bool, offline: bool) -> tuple[str, ...]:
    if labels_only:
        return "gap", "lira_online", "rotation_online", *["rotation_offline"] * offline
    # RAPID's scorer takes longer than a small audit's references do.
    slower = ("watson", *["rapid"] * offline) if from_tables else ()
    offline_only = ("rotation_offline",) if offline else ()
    return "loss", *slower, "lira_offline", "rmia", "lira_online", *offline_only, "rotation_online"


def run_attacks(
    evidence: Evidence, names: Sequence[str], optional: bool, seed: int, device: str
) -> dict[str, Outcome]:
    """With `optional`, those that the evidence does not allow are left out."""
    stager, stages = Stager(evidence), {}
    for name in dict.fromkeys(names):
        try:
            stages[name] = stager.stage(name)
        except InapplicableError:
            if not optional:
                raise
    log.info("Attacking with %s", ", ".join(stages))
    seed = derive_seed("attack", seed)
    return {name: _run(name, stage, evidence, seed, device) for name, stage in stages.items()}


def choose_headline(outcomes: dict[str, Outcome]) -> str:
    """The attack that names most members of a reference, over several low FPRs."""
    names = sorted(outcomes, key=lambda name: (*PREFERENCE, name).index(name))
    if outcomes[names[0]].rehearsed is None:
        return names[0]

    def merit(name: str) -> float:
        roc = outcomes[name].rehearsed
        return -1 if roc is None else sum(map(roc.tpr_at, JUDGED_FPRS))

    return max(names, key=merit)


def _run(name: str, stage: Stage, evidence: Evidence, seed: int, device: str) -> Outcome:
    settings = {} if stage.lesson else UNREHEARSED_SETTINGS.get(name, {})
    attack = attack_class(name).model_validate(settings)
    if isinstance(attack, UnrehearsedAttack):
        score = attack.score
    else:
        assert isinstance(attack, Attack)
        # An attack that learns nothing does not look at its lesson.
        score = attack.fit(Rehearsal(stage.lesson or stage.target, seed, device))  # type: ignore[assignment]
    scores, rehearsed = score(stage.target), None
    check_scores(name, stage.target, scores)
    if stage.rehearsal:
        rehearsed = Roc.of(np.asarray(stage.rehearsal.model.member), score(stage.rehearsal))
    views = evidence.target["logits"].values.shape[1] if needs_of(name).access != "labels" else 1
    queries = evidence.queries.get(name, views * evidence.count)
    return Outcome(scores, rehearsed, stage.models + (name == "lomime"), stage.online, queries)
