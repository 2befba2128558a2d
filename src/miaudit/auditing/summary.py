"""`summary.json`: all that an audit concludes. It holds no record, id or path."""

import platform
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import auc
from miaudit.auditing.attacking import Outcome
from miaudit.auditing.case import Case
from miaudit.auditing.controls import Controls, run_controls
from miaudit.auditing.metrics import FPRS
from miaudit.config.audit import AuditSettings
from miaudit.evaluation.exposure import epsilon_lower_bound, precision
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

FORMAT_VERSION = 1
STRONG_ATTACKS = {"lira_online", "rotation_online", "rotation_offline"}
LIBRARIES = ("miaudit", "numpy", "pandas", "scikit-learn", "torch")
OPTIONAL_LIBRARIES = {
    "XGB": "xgboost",
    "LGBM": "lightgbm",
    "LightGBM": "lightgbm",
    "ONNX": "onnxruntime",
}
# Left out of the summary: an address or a label may be private, and the others decide no result.
UNSTATED = {
    "endpoint",
    "classes",
    "trust_pickle",
    "cores",
    "fresh",
    "rate",
    "timeout",
    "batch_size",
}


def subgroups_of(case: Case) -> list[Subgroup]:
    about = case.truth.about
    ids = about["id"].to_numpy() if "id" in about else None
    values: dict[Kind, Any] = {
        "class": np.array(case.class_names)[case.evidence.target["logits"].labels],
        "group": about["group"].to_numpy() if "group" in about else None,
    }
    return [
        subgroup
        for kind, own in values.items()
        if own is not None
        for subgroup in find_subgroups(kind, own, case.truth.member, ids)
    ]


def summarise(
    case: Case,
    outcomes: dict[str, Outcome],
    metrics: pd.DataFrame,
    subgroups: list[Subgroup],
    settings: AuditSettings,
) -> dict[str, Any]:
    (row,), member = metrics[metrics["headline"]].to_dict("records"), case.truth.member
    headline, target = row["attack"], {n: Scored(member, o.scores) for n, o in outcomes.items()}
    controls = run_controls(case, outcomes, headline)
    p_value = overall_p_value(target, headline, subgroups)
    is_like_references = controls.expected and not failed_controls(controls.p_values)
    pooled = {name: own.references for name, own in outcomes.items() if is_like_references}
    found = find_worst_case(target, pooled, headline, subgroups)
    if p_value > LEAK_LEVEL and found.worst.references and found.worst.tpr > MOST_LOW_TPR:
        # The recipe leaks in some class or group, and the target shows nothing.
        controls.p_values["expected_leak"] = 0.0
    failed, missing = (
        failed_controls(controls.p_values),
        _missing(case, controls, set(outcomes), settings),
    )
    verdict, gate = judge(p_value, found.worst.tpr, failed), None
    if (limit := settings.fail_above) is not None:
        expected_tpr = controls.expected.tpr if controls.expected else 0
        outcome, reasons = decide_gate(limit, verdict, found, expected_tpr, [*failed, *missing])
        passed = outcome == "passed"
        gate = {"fail_above": limit, "passed": passed, "outcome": outcome, "reasons": reasons}
    copies = (
        case.truth.about["copies"].to_numpy()
        if "copies" in case.truth.about
        else np.ones_like(member, int)
    )
    return {
        "format_version": FORMAT_VERSION,
        "verdict": verdict.name,
        "risk": verdict.risk,
        "cause": verdict.cause,
        "gate": gate,
        "missing": missing,
        "worst": _stated(found.worst),
        "ceiling": _stated(found.ceiling),
        "attack": headline,
        "chosen_on_references": outcomes[headline].shadow is not None and len(outcomes) > 1,
        "p_value": p_value,
        "level": LEAK_LEVEL,
        **{name: row[name] for name in row if name.startswith(("auc", "tpr_at", "too_few"))},
        "base_rate": settings.base_rate,
        **_precisions(row, settings.base_rate),
        "epsilon_lower_bound": verdict.risk
        and epsilon_lower_bound(member, target[headline].scores, copies),
        **{
            name: row[name] for name in ("members", "nonmembers", "train_accuracy", "test_accuracy")
        },
        "set_aside": case.truth.set_aside["reason"].value_counts().to_dict(),
        "model": case.model,
        "labels_only": case.evidence.labels_only,
        "views": case.evidence.target["logits"].values.shape[1],
        "online": outcomes[headline].online,
        "references": {
            "count": len(case.evidence.online) + len(case.evidence.offline),
            "recipe": case.recipe,
            "stand_in": case.stands_in,
            "training_size": round(np.mean(case.reference_sizes)) if case.reference_sizes else None,
            "target_training_size": case.target_size,
            "train_accuracy": controls.train_accuracy,
            "test_accuracy": controls.test_accuracy,
            "expected": controls.expected and asdict(controls.expected),
        },
        "controls": {
            name: {"p_value": p, "level": CONTROL_LEVELS[name], "passed": name not in failed}
            for name, p in controls.p_values.items()
        },
        "blind_auc": controls.blind_auc,
        "differing": controls.differing if verdict.cause == "blind" else [],
        "by_class": _listed(found, "class", target),
        "by_group": _listed(found, "group", target) if "group" in case.truth.about else None,
        "caveats": case.caveats,
        "settings": settings.model_dump(mode="json", exclude=UNSTATED, exclude_defaults=True)
        | {"seed": settings.seed},
        "hashes": case.hashes,
        "versions": _versions(case.model),
    }


def _missing(
    case: Case, controls: Controls, attacks: set[str], settings: AuditSettings
) -> list[str]:
    """What the audit lacks for its figures to count as evidence of a low risk."""
    lacks_attack = bool(settings.attacks) and not STRONG_ATTACKS & attacks
    has_references = case.evidence.online or case.evidence.offline
    lacking = {
        "recipe": case.stands_in,
        "references": not (controls.expected or (case.stands_in and has_references) or lacks_attack)
        or settings.references == 0,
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


def _precisions(row: dict[str, Any], base_rate: float) -> dict[str, float | None]:
    return {
        f"precision_at_fpr_{fpr:g}{end}": None
        if row[f"too_few_nonmembers_{fpr:g}"]
        else precision(row[f"tpr_at_fpr_{fpr:g}{end}"], fpr, base_rate)
        for fpr in FPRS
        for end in ("", "_low", "_high")
    }


def _versions(model: str) -> dict[str, str]:
    names = [
        *LIBRARIES,
        *(name for start, name in OPTIONAL_LIBRARIES.items() if model.startswith(start)),
    ]
    found = {"Python": platform.python_version()}
    for name in (*names, *["xgboost-cpu"] * ("xgboost" in names)):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
