"""The judging stage: all that is concluded about one target. It holds no record, id or path."""

from dataclasses import asdict
from typing import Any

import numpy as np

from miaudit.arrays import Array, auc
from miaudit.data.membership import load_annotations
from miaudit.data.splits import load_split
from miaudit.evaluation.exposure import epsilon_lower_bound
from miaudit.evaluation.outcomes import choose_headline, load_outcome
from miaudit.evaluation.running_controls import Controls, run_controls
from miaudit.evaluation.stage import load_metrics
from miaudit.evaluation.subgroups import SMALLEST_GROUP, Kind, Subgroup, find_subgroups
from miaudit.evaluation.verdict import (
    CONTROL_LEVELS,
    LEAK_LEVEL,
    MOST_LOW_TPR,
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
HEADLINE_METRICS = ("auc", "tpr_at", "too_few", "members", "nonmembers", "train_", "test_")


def judge_models(store: Store, specs: list[VerdictSpec]) -> None:
    for spec in specs:
        if not store.has("evaluations", spec.key):
            with store.create("evaluations", spec.key) as entry:
                entry.facts["summary"] = _summarise(store, spec)


def load_summary(store: Store, key: str) -> dict[str, Any]:
    return store.facts("evaluations", key)["summary"]


def _summarise(store: Store, spec: VerdictSpec) -> dict[str, Any]:
    split = load_split(store, spec.split)
    outcomes = {name: load_outcome(store, each, split) for name, each in spec.attacks.items()}
    # An attack on a sample of the candidates counts only if no attack took more.
    count = max(len(each.scores) for each in outcomes.values())
    outcomes = {name: each for name, each in outcomes.items() if len(each.scores) == count}
    known = {name: own[:count] for name, own in load_annotations(store, spec.split).items()}
    member, headline, labelled = (
        known["member"],
        choose_headline(outcomes),
        load_signals(store, spec.target),
    )
    if names := store.facts("data", split.data[0])["class_names"]:
        known["class"] = np.array(names)[labelled.labels[:count]]
    target, subgroups = (
        {n: Scored(member, o.scores) for n, o in outcomes.items()},
        _subgroups(known),
    )
    controls = run_controls(store, spec, split, member, outcomes, headline)
    p_value = overall_p_value(target, headline, subgroups)
    is_like_references = controls.expected and not failed_controls(controls.p_values)
    pooled = {name: own.references for name, own in outcomes.items() if is_like_references}
    found = find_worst_case(target, pooled, headline, subgroups)
    if p_value > LEAK_LEVEL and found.worst.references and found.worst.tpr > MOST_LOW_TPR:
        # The recipe leaks in some class or group, and the target shows nothing.
        controls.p_values["expected_leak"] = 0.0
    failed, missing = failed_controls(controls.p_values), _missing(spec, controls)
    verdict, gate = judge(p_value, found.worst.tpr, failed), None
    if (limit := spec.fail_above) is not None:
        expected_tpr = controls.expected.tpr if controls.expected else 0
        outcome, reasons = decide_gate(limit, verdict, found, expected_tpr, [*failed, *missing])
        passed = outcome == "passed"
        gate = {"fail_above": limit, "passed": passed, "outcome": outcome, "reasons": reasons}
    metrics = load_metrics(store, spec.attacks[headline].evaluation)
    epsilon = epsilon_lower_bound(
        member, target[headline].scores, known.get("copies", np.ones(count, int))
    )
    return {
        "verdict": verdict.name,
        "risk": verdict.risk,
        "cause": verdict.cause,
        "gate": gate,
        "missing": missing,
        "task": labelled.task,
        "worst": _stated(found.worst),
        "ceiling": _stated(found.ceiling),
        "attack": headline,
        "chosen_on_references": outcomes[headline].shadow is not None and len(outcomes) > 1,
        "online": spec.attacks[headline].online,
        "labels_only": spec.labels_only,
        "p_value": p_value,
        "level": LEAK_LEVEL,
        **{name: value for name, value in metrics.items() if name.startswith(HEADLINE_METRICS)},
        "epsilon_lower_bound": epsilon if verdict.risk else None,
        "references": {
            "stand_in": spec.substitute,
            **controls.utilities,
            "expected": controls.expected and asdict(controls.expected),
        },
        "controls": {
            name: {"p_value": p, "level": CONTROL_LEVELS[name], "passed": name not in failed}
            for name, p in controls.p_values.items()
        },
        "blind_auc": controls.blind_auc,
        "differing": controls.differing if verdict.cause == "blind" else [],
        "by_class": _listed(found, "class", target) if "class" in known else None,
        "by_group": _listed(found, "group", target) if "group" in known else None,
    }


def _subgroups(known: dict[str, Array]) -> list[Subgroup]:
    kinds: tuple[Kind, ...] = ("class", "group")
    return [
        subgroup
        for kind in kinds
        if kind in known
        for subgroup in find_subgroups(kind, known[kind], known["member"], known.get("id"))
    ]


def _missing(spec: VerdictSpec, controls: Controls) -> list[str]:
    """What is lacking for the figures to count as evidence of a low risk."""
    lacks_attack = spec.chosen_attacks and not STRONG_ATTACKS & spec.attacks.keys()
    lacking = {
        "recipe": spec.substitute,
        "references": not (controls.expected or spec.substitute or lacks_attack),
        "attacks": lacks_attack,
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


def _listed(found: WorstCase, kind: Kind, target: dict[str, Scored]) -> list[dict[str, Any]]:
    """The most exposed come first, and the pooled small groups last."""
    rows = []
    for finding in found.by_subgroup:
        if (subgroup := finding.subgroup) and subgroup.kind == kind and subgroup.listed:
            own = target[finding.attack].of(subgroup.rows)
            area = auc(own.member, own.scores) if (~own.member).sum() >= SMALLEST_GROUP else None
            rows.append(_stated(finding) | {"members": int(own.member.sum()), "auc": area})
    return sorted(rows, key=lambda row: (row["name"] is None, -row["tpr"]))
