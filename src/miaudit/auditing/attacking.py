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
from miaudit.config.audit import AuditSettings
from miaudit.evaluation.roc import Roc
from miaudit.evaluation.worst_case import Scored, pooled_roc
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
    shadow: Scored | None
    """A reference that the attack's scorer did not train on, attacked like the target."""
    references: list[Scored]
    """Online references attacked in that way, with a score for each candidate or NaN."""
    threshold: Roc | float | None
    """The attack's own, or the shadow's curve to choose one from."""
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
    evidence: Evidence, names: Sequence[str], held_out: int, settings: AuditSettings
) -> dict[str, Outcome]:
    """An attack that the references do not allow is left out, unless the user asked for it.

    Up to `held_out` references are attacked too, to show what the recipe leaks.
    """
    stager, stages = Stager(evidence, held_out), {}
    for name in dict.fromkeys(names):
        try:
            stages[name] = stager.stage(name)
        except InapplicableError:
            if name in settings.attacks:
                raise
    log.info("Attacking with %s", ", ".join(stages))
    seed = derive_seed("attack", settings.seed)
    return {
        name: _run(name, stage, evidence, seed, settings.device) for name, stage in stages.items()
    }


def choose_headline(outcomes: dict[str, Outcome]) -> str:
    """The attack that names most members of a reference, over several low FPRs."""
    names = sorted(outcomes, key=lambda name: (*PREFERENCE, name).index(name))
    if outcomes[names[0]].shadow is None:
        return names[0]

    def merit(name: str) -> float:
        shadow = outcomes[name].shadow
        return -1 if shadow is None else sum(map(pooled_roc([shadow]).tpr_at, JUDGED_FPRS))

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
    scores = score(stage.target)
    check_scores(name, stage.target, scores)
    references = []
    for trial, rows in stage.held_out:
        references.append(Scored(np.zeros(len(rows), bool), np.full(len(rows), np.nan)))
        references[-1].member[rows], references[-1].scores[rows] = trial.model.member, score(trial)
    shadow = references[0].of() if references else None
    if stage.rehearsal and not shadow:
        shadow = Scored(np.asarray(stage.rehearsal.model.member), score(stage.rehearsal))
    threshold: Roc | float | None = Roc.of(shadow.member, shadow.scores) if shadow else None
    needs = needs_of(name)
    if isinstance(attack, UnrehearsedAttack) and not needs.random_inputs:
        threshold = attack.threshold(stage.target)
    views = evidence.target["logits"].values.shape[1] if needs.access != "labels" else 1
    queries = evidence.queries.get(name, views * evidence.count)
    models = stage.models + (name == "lomime")
    return Outcome(scores, shadow, references, threshold, models, stage.online, queries)
