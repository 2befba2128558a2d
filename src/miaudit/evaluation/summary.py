"""The judging stage: all that is concluded about one target. It holds no record, id or path."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from miaudit.arrays import Array, Ints, Mask, auc
from miaudit.attacks.folds import sides
from miaudit.attacks.stage import load_objection
from miaudit.config.tasks import task_class
from miaudit.data.membership import load_annotations
from miaudit.data.people import Units
from miaudit.data.splits import Split, load_split
from miaudit.errors import AuditError
from miaudit.evaluation.contents import StoredMembers, count_stored
from miaudit.evaluation.exposure import epsilon_lower_bound
from miaudit.evaluation.fold_controls import run_fold_controls
from miaudit.evaluation.outcomes import Outcome, choose_headline, load_outcome
from miaudit.evaluation.running_controls import Controls, run_controls
from miaudit.evaluation.stage import load_metrics
from miaudit.evaluation.subgroups import (
    SMALLEST_GROUP,
    Kind,
    Subgroup,
    find_subgroups,
    rarest_values,
)
from miaudit.evaluation.verbatim import count_verbatim
from miaudit.evaluation.verdict import (
    CONTROL_LEVELS,
    LEAK_LEVEL,
    MOST_LOW_TPR,
    Verdict,
    decide_gate,
    failed_controls,
    judge,
    overall_p_value,
)
from miaudit.evaluation.worst_case import FPR, Finding, Scored, WorstCase, find_worst_case
from miaudit.signals.table import load_signals
from miaudit.specs import VerdictSpec
from miaudit.store.entries import Store

STRONG_ATTACKS = {"lira_online", "rotation_online", "rotation_offline"}
STRONG_ON_TOKENS = {"midpoint", "rotation_online"}
HEADLINE_METRICS = ("auc", "tpr_at", "too_few", "members", "nonmembers", "train_", "test_")


@dataclass(frozen=True)
class _Judgement:
    """What one set of attacks shows."""

    headline: str
    scores: dict[str, Scored]
    p_value: float
    found: WorstCase
    p_values: dict[str, float]
    """Those of the controls."""
    is_estimate: bool

    @property
    def verdict(self) -> Verdict:
        failed = failed_controls(self.p_values)
        return judge(self.p_value, self.found.worst.tpr, failed, self.is_estimate)


def judge_models(store: Store, specs: list[VerdictSpec]) -> None:
    for spec in specs:
        if not store.has("evaluations", spec.key):
            with store.create("evaluations", spec.key) as entry:
                entry.facts["summary"] = _summarise(store, spec)


def load_summary(store: Store, key: str) -> dict[str, Any]:
    return store.facts("evaluations", key)["summary"]


def _summarise(store: Store, spec: VerdictSpec) -> dict[str, Any]:
    split, table = load_split(store, spec.split), load_signals(store, spec.target)
    outcomes, objections = _load_outcomes(store, spec, split)
    has_tokens = task_class(table.task).has_tokens
    known = load_annotations(store, spec.split)
    known.setdefault("copies", np.ones(len(known["member"]), int))
    searched = known["member"], known["copies"]
    if names := store.facts("data", split.data[0])["class_names"]:
        known["class"] = np.array(names)[table.labels]
    count = len(next(iter(outcomes.values())).scores)
    rows = split.units("candidates").sizes[: count // 2 if spec.folds else count].sum()
    known = {name: own[:rows] for name, own in known.items()}
    by_record, headline = known["member"], choose_headline(outcomes)
    if split.people is not None:
        known = _by_person(known, split.units("candidates", rows))
    if spec.folds:
        known = {name: own.repeat(2) for name, own in known.items()}
        known["member"] = sides(count // 2)
        controls = run_fold_controls(store, spec, split.units("candidates"), _subgroups(known))
    else:
        controls = run_controls(store, spec, split, by_record, outcomes, headline)
    member = known["member"]

    whole, answers = _judge(outcomes, known, controls), None
    queries = {name: own for name, own in outcomes.items() if not own.spec.reads_file}
    if spec.release == "file" and queries and not has_tokens:
        answers = whole if len(queries) == len(outcomes) else _judge(queries, known, controls)
        whole = _at_least(whole, answers)
    failed = failed_controls(whole.p_values)
    stored = _count_stored(store, spec, split, *searched, "swapped" in failed)
    verdict = Verdict("leak", "high") if stored and stored.count else whole.verdict
    missing = _missing(spec, controls, stored, outcomes, has_tokens)
    # The bound needs independent guesses, so a unit is taken on one side only.
    once = np.resize([True, False, False, True] if spec.folds else [True], count)
    scores = outcomes[headline].scores
    epsilon = epsilon_lower_bound(member[once], scores[once], known["copies"][once])
    return {
        **_result(store, spec, whole, verdict),
        "cause": verdict.cause,
        "gate": _gate(spec, verdict, whole.found, controls, stored, [*failed, *missing]),
        "missing": missing,
        "basis": "recipe" if spec.folds else "model",
        "task": table.task,
        "unit": "record" if split.people is None else "person",
        "member_records": int(by_record.sum()),
        "nonmember_records": len(by_record) if spec.folds else int((~by_record).sum()),
        "release": spec.release,
        "answers": answers and _result(store, spec, answers, answers.verdict),
        "stored_records": stored and stored.count,
        "stored_in": [asdict(each) for each in stored.holders] if stored else [],
        "unseen": stored.unseen if stored else [],
        "verbatim": count_verbatim(store, spec, by_record) if has_tokens else None,
        "stepped_aside": objections,
        "ceiling": _stated(whole.found.ceiling),
        "chosen_on_references": outcomes[headline].shadow is not None and len(outcomes) > 1,
        "online": spec.attacks[headline].online,
        "labels_only": spec.labels_only,
        "p_value": whole.p_value,
        "level": LEAK_LEVEL,
        "epsilon_lower_bound": epsilon if whole.verdict.risk else None,
        "references": {
            "stand_in": spec.substitute,
            **controls.utilities,
            "expected": controls.expected and asdict(controls.expected),
        },
        "controls": {
            name: {"p_value": p, "level": CONTROL_LEVELS[name], "passed": name not in failed}
            for name, p in whole.p_values.items()
        },
        "blind_auc": controls.blind_auc,
        "differing": controls.differing if "blind" in failed else [],
        "by_class": _listed(whole, "class") if "class" in known else None,
        "by_group": _listed(whole, "group") if "group" in known else None,
    }


def _count_stored(
    store: Store, spec: VerdictSpec, split: Split, member: Mask, copies: Ints, is_swapped: bool
) -> StoredMembers | None:
    """Count the members in the file. If the files are swapped, those are the given non-members."""
    if not spec.contents:
        return None
    people = None if split.people is None else split.units("candidates").numbers()
    return count_stored(store, spec.contents, member ^ is_swapped, copies, people)


def _by_person(known: dict[str, Array], people: Units) -> dict[str, Array]:
    """Return each person's membership, class and group, from those of the records."""
    return {
        "member": known["member"][people.starts],
        "copies": np.ones(len(people), int),
        **{
            kind: rarest_values(known[kind], people) for kind in ("class", "group") if kind in known
        },
    }


def _load_outcomes(
    store: Store, spec: VerdictSpec, split: Split
) -> tuple[dict[str, Outcome], dict[str, str]]:
    """Return the outcomes that count, and the reason of each attack that stepped aside."""
    reasons = {name: load_objection(store, each.key) for name, each in spec.attacks.items()}
    objections = {name: f"{name} {reason}" for name, reason in reasons.items() if reason}
    outcomes = {
        name: load_outcome(store, each, split)
        for name, each in spec.attacks.items()
        if name not in objections
    }
    if not outcomes:
        raise AuditError(" ".join(["No attack applies:", *objections.values()]))
    # An attack on a sample of the candidates counts only if no attack took more.
    count = max(len(each.scores) for each in outcomes.values())
    return {name: own for name, own in outcomes.items() if len(own.scores) == count}, objections


def _judge(outcomes: dict[str, Outcome], known: dict[str, Array], controls: Controls) -> _Judgement:
    headline, subgroups = choose_headline(outcomes), _subgroups(known)
    scores = {name: Scored(known["member"], own.scores) for name, own in outcomes.items()}
    p_value, p_values = overall_p_value(scores, headline, subgroups), dict(controls.p_values)
    is_like_references = controls.expected and not failed_controls(p_values)
    # Fold models have given every record a turn on both sides, so references would add none.
    may_pool = is_like_references and not controls.of_folds
    pooled = {name: own.references for name, own in outcomes.items() if may_pool}
    found = find_worst_case(scores, pooled, headline, subgroups)
    if p_value > LEAK_LEVEL and found.worst.references and found.worst.tpr > MOST_LOW_TPR:
        # The recipe leaks in some class or group, and the target shows nothing.
        p_values["expected_leak"] = 0.0
    return _Judgement(headline, scores, p_value, found, p_values, controls.of_folds)


def _at_least(file: _Judgement, answers: _Judgement) -> _Judgement:
    """Whoever has the file has its answers too, so chance must not make the file look safer."""
    worst = max(file.found.worst, answers.found.worst, key=lambda each: each.tpr)
    ceiling = max(file.found.ceiling, answers.found.ceiling, key=lambda each: each.interval[1])
    return replace(
        file,
        found=replace(file.found, worst=worst, ceiling=ceiling),
        p_value=min(file.p_value, answers.p_value),
    )


def _result(
    store: Store, spec: VerdictSpec, judgement: _Judgement, verdict: Verdict
) -> dict[str, Any]:
    metrics = load_metrics(store, spec.attacks[judgement.headline].evaluation)
    return {
        "verdict": verdict.name,
        "risk": verdict.risk,
        "worst": _stated(judgement.found.worst),
        "attack": judgement.headline,
        **{name: value for name, value in metrics.items() if name.startswith(HEADLINE_METRICS)},
    }


def _gate(
    spec: VerdictSpec,
    verdict: Verdict,
    found: WorstCase,
    controls: Controls,
    stored: StoredMembers | None,
    doubts: list[str],
) -> dict[str, Any] | None:
    if (limit := spec.fail_above) is None:
        return None
    expected_tpr = controls.expected.tpr if controls.expected else 0
    outcome, reasons = decide_gate(limit, verdict, found, expected_tpr, doubts)
    if stored and stored.count:
        outcome, reasons = "failed", []
    passed = outcome == "passed"
    return {"fail_above": limit, "passed": passed, "outcome": outcome, "reasons": reasons}


def _subgroups(known: dict[str, Array]) -> list[Subgroup]:
    kinds: tuple[Kind, ...] = ("class", "group")
    return [
        subgroup
        for kind in kinds
        if kind in known
        for subgroup in find_subgroups(kind, known[kind], known["member"], known.get("id"))
    ]


def _missing(
    spec: VerdictSpec,
    controls: Controls,
    stored: StoredMembers | None,
    outcomes: dict[str, Outcome],
    has_tokens: bool,
) -> list[str]:
    """Return what is lacking for the figures to count as evidence of a low risk."""
    is_strong = STRONG_ATTACKS & spec.attacks.keys()
    if has_tokens:
        is_strong = STRONG_ON_TOKENS & outcomes.keys()
    lacks_attack = spec.chosen_attacks and not is_strong
    # Offline references show little of what a language model leaks.
    shows_leak = controls.expected and (is_strong or not has_tokens)
    is_read = stored and not stored.unseen and ("leaves" in outcomes or not stored.holds_trees)
    # Without a utility, only the references can show that the model is read rightly.
    is_compared = shows_leak and controls.p_values.keys() & {"fit", "agreement"}
    lacking = {
        "recipe": spec.substitute,
        "references": not (is_compared or spec.substitute or lacks_attack),
        "attacks": lacks_attack,
        "file": spec.release == "file" and not (is_read or has_tokens),
    }
    return [name for name, lacks in lacking.items() if lacks]


def _stated(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.subgroup.kind if finding.subgroup else "all",
        "name": finding.subgroup and finding.subgroup.name,
        "attack": finding.attack,
        "tpr": finding.tpr,
        "low": finding.interval[0],
        "high": finding.interval[1],
        "fpr": FPR,
        "references": finding.references,
    }


def _listed(judgement: _Judgement, kind: Kind) -> list[dict[str, Any]]:
    """List the classes or groups: the most exposed first, and the pooled small ones last."""
    rows = []
    for finding in judgement.found.by_subgroup:
        if (subgroup := finding.subgroup) and subgroup.kind == kind and subgroup.listed:
            own = judgement.scores[finding.attack].of(subgroup.rows)
            area = auc(own.member, own.scores) if (~own.member).sum() >= SMALLEST_GROUP else None
            rows.append(_stated(finding) | {"members": int(own.member.sum()), "auc": area})
    return sorted(rows, key=lambda row: (row["name"] is None, -row["tpr"]))
