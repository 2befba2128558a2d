"""Which attacks the evidence allows, and the trials that each gets from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from miaudit.arrays import Ints, Mask
from miaudit.attacks.base import Allowance, Needs
from miaudit.attacks.evidence import Outputs, Trial
from miaudit.attacks.registry import ATTACKS, attack_class
from miaudit.attacks.rotation.online import block_size
from miaudit.auditing.evidence import Answers, Evidence, rows_of, trained_on
from miaudit.auditing.threads import in_threads
from miaudit.config.queries import Logits
from miaudit.errors import AuditError, unknown

SEARCHES = ("boundary", "lomime")
FEWEST_TO_REHEARSE = 10
# Rotation's scorer trains on every reference but the first. With fewer candidates it memorises
# their members, and attacking them would overstate what the recipe leaks.
TOO_MANY_TO_MEMORISE = 5_000


class InapplicableError(AuditError):
    pass


@dataclass(frozen=True)
class Stage:
    target: Trial
    lesson: Trial | None
    """What the attack is fitted on."""
    rehearsal: Trial | None
    """What it is judged on: one of the attacker's own models."""
    models: int
    online: bool
    held_out: Sequence[tuple[Trial, Mask]] = ()
    """Online references that are attacked like the target, each with the candidates it covers."""


def needs_of(name: str) -> Needs:
    if name not in ATTACKS:
        raise AuditError(unknown("attack", name, ATTACKS))
    needs = attack_class(name)().needs(Allowance(views=1, references=4, online_references=8))
    on_logits = all(isinstance(q, Logits) for q in (*needs.of_model, *needs.of_references))
    ordinary = on_logits and needs.source in ("offline", "online", "rotated")
    if not (ordinary or name in ("gap", *SEARCHES)):
        raise AuditError(f"{name} runs only in a study, where miaudit trains the target itself.")
    return needs


class Stager:
    def __init__(self, evidence: Evidence, most_held_out: int) -> None:
        self._evidence, self._most_held_out = evidence, max(1, most_held_out)
        self._outputs: dict[tuple[int, str, bytes | int], Outputs] = {}

    def stage(self, name: str) -> Stage:
        evidence, needs = self._evidence, needs_of(name)
        if name in SEARCHES and name not in evidence.target:
            raise InapplicableError(f"{name} has to query the model, so score tables will not do.")
        if needs.source == "online" and not evidence.online:
            raise InapplicableError(f"{name} needs references that trained on some candidates.")
        if needs.source == "rotated" and len(evidence.offline) < 2:
            raise InapplicableError(
                f"{name} needs two references that trained on no candidate: give --population, or "
                "such score tables."
            )
        if needs.references and not (evidence.online or evidence.offline):
            raise InapplicableError(f"{name} needs references.")
        prefers_offline = needs.references and needs.source != "online"
        offline = evidence.offline and (prefers_offline or not evidence.online)
        stage = self._offline(name, needs) if offline else self._online(name, needs)
        if needs.learns and name != "rmia" and stage.lesson is None:
            raise InapplicableError(
                f"{name} needs a further reference to learn on, with answers for its own members."
            )
        return stage

    def _online(self, name: str, needs: Needs) -> Stage:
        references, everyone = self._evidence.online, slice(self._evidence.count)
        used = references if needs.references else []
        target = self._trial(name, self._evidence.target, used, everyone)
        if not references:
            return Stage(target, None, None, 0, False)
        inside = trained_on(references)
        if needs.online and not inside.any(axis=0).all():
            raise InapplicableError(
                f"{name} needs references that did and did not train on each record. Give more, "
                "best in complementary pairs."
            )
        size = block_size(inside) or len(references)
        has_blocks = len(references) >= 2 * size
        if needs.every_record and not has_blocks:
            raise InapplicableError(
                f"{name} needs at least 4 references, in complementary pairs or blocks of folds."
            )
        # A reference's own block would give its members away.
        blocks = np.arange(len(references)) // (size if has_blocks else 1)
        is_memorised = needs.every_record and self._evidence.count < TOO_MANY_TO_MEMORISE
        held_out = []
        for index, reference in enumerate(references[: 1 if is_memorised else self._most_held_out]):
            others, rows = blocks != blocks[index], np.ones(inside.shape[1], bool)
            if used:
                rows = ~inside[others].all(0) & (inside[others].any(0) | (not needs.online))
            if _can_rehearse(inside[index, rows]) and (name not in SEARCHES or name in reference):
                chosen = everyone if rows.all() else np.flatnonzero(rows)
                trial = self._trial(name, reference, list(compress(used, others)), chosen)
                held_out.append((trial, rows))
        rehearsal = held_out[0][0] if held_out else None
        lesson = (
            self._trial(name, references[0], used, everyone) if needs.every_record else rehearsal
        )
        return Stage(target, lesson, rehearsal, len(used), bool(used), held_out)

    def _offline(self, name: str, needs: Needs) -> Stage:
        references, count = self._evidence.offline, self._evidence.count
        inside = trained_on(references)
        # The shadow is the one whose members the others have seen least.
        seen = [inside[:, own].mean() if own.any() else np.inf for own in inside]
        shadow = int(np.argmin(seen))
        others = [each for i, each in enumerate(references) if i != shadow and needs.references]
        out = (~np.delete(inside, shadow, axis=0)).sum(axis=0)
        rehearsal = lesson = None
        if inside[shadow].any() and (others or not needs.references) and name not in SEARCHES:
            enough = max(bool(others), np.quantile(out[inside[shadow]], 0.5, method="lower"))
            rows = count + np.flatnonzero(out[count:] >= enough)
            if _can_rehearse(inside[shadow, rows]):
                rehearsal = lesson = self._trial(name, references[shadow], others, rows)
        if rehearsal and needs.source == "rotated":
            lesson = self._trial(name, references[shadow], others, slice(inside.shape[1]))
        as_rehearsed = rehearsal and needs.learns and needs.source != "rotated"
        used = others if as_rehearsed or not needs.references else references
        target = self._trial(name, self._evidence.target, used, slice(count))
        return Stage(target, lesson, rehearsal, len(references) * bool(needs.references), False)

    def _trial(
        self, name: str, model: Answers, references: list[Answers], rows: Ints | slice
    ) -> Trial:
        kind = name if name in (*SEARCHES, "gap") else "logits"
        inputs = self._evidence.inputs if name == "rotation_online" else None
        theirs = list(in_threads(lambda each: self._of(each, "logits", rows), references))
        trial = Trial(self._of(model, kind, rows), theirs, inputs=inputs)
        # The target has answered on the candidates alone, so they are the population too.
        return replace(trial, population=trial)

    def _of(self, answers: Answers, kind: str, rows: Ints | slice) -> Outputs:
        key = id(answers), kind, rows.stop if isinstance(rows, slice) else rows.tobytes()
        if key not in self._outputs:
            table = rows_of(answers["logits" if kind == "gap" else kind], rows)
            if kind == "gap":
                table = replace(
                    table, values=table.values[:, :1].argmax(2)[..., None], kind="prediction"
                )
            self._outputs[key] = Outputs([lambda: table])
        return self._outputs[key]


def _can_rehearse(member: Mask) -> bool:
    return min(member.sum(), (~member).sum()) >= FEWEST_TO_REHEARSE
