"""Where the attacks' scores meet the truth: the metrics, and all that the summary states."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Floats, margin
from miaudit.auditing.attacking import Outcome
from miaudit.auditing.case import Case
from miaudit.auditing.evidence import trained_on
from miaudit.auditing.staging import needs_of
from miaudit.config.audit import AuditSettings
from miaudit.evaluation.blind import Blind, blind_test
from miaudit.evaluation.controls import CONTROL_LEVELS, LEAK_LEVEL, accuracy_test, judge
from miaudit.evaluation.exposure import epsilon_lower_bound, precision, risk_by_group
from miaudit.evaluation.metrics import measure
from miaudit.evaluation.roc import Roc
from miaudit.report.results import FIRST

FORMAT_VERSION = 1
FPRS = (0.01, 0.001)
BLIND_RECORDS = 60_000
TELLING_CONTRAST = 4.0
LIBRARIES = ("miaudit", "numpy", "pandas", "scikit-learn", "torch")
OPTIONAL_LIBRARIES = {
    "XGB": "xgboost",
    "LGBM": "lightgbm",
    "LightGBM": "lightgbm",
    "ONNX": "onnxruntime",
}
# Left out of the summary: an address may be private, and the others decide no result.
UNSTATED = {
    "endpoint",
    "trust_pickle",
    "cores",
    "fresh",
    "rate",
    "timeout",
    "batch_size",
    "classes",
}


def metrics_of(case: Case, outcomes: dict[str, Outcome], headline: str, seed: int) -> pd.DataFrame:
    member, rows = case.truth.member, []
    right = _right(case.evidence.target["logits"])
    for name, outcome in outcomes.items():
        # With no model to rehearse on, the attacker names the declared share of the candidates.
        guide = outcome.rehearsed or float(np.quantile(outcome.scores, 1 - case.evidence.share))
        rows.append(
            {"study": "audit", "dataset": "own", "model": case.model.strip("<>"), "seed": seed}
            | {"attack": name, "headline": name == headline, "online": outcome.online}
            | {"access": "labels" if case.evidence.labels_only else needs_of(name).access}
            | {"models_trained": outcome.models, "target_queries": outcome.queries}
            | measure(member, outcome.scores, guide, FPRS)
            | {"train_accuracy": right[member].mean(), "test_accuracy": right[~member].mean()}
        )
    frame = pd.DataFrame(rows)
    return frame[[*FIRST, *frame.columns.drop(FIRST)]]


def run_blind(case: Case) -> tuple[Blind, list[str]]:
    """The control, and the columns that differ most. It sees all but the target's answers."""
    evidence, member = case.evidence, case.truth.member
    features = np.zeros((len(member), 0)) if case.features is None else case.features
    features = features[:BLIND_RECORDS]
    rows = slice(len(features))
    labels = evidence.target["logits"].labels[rows]
    common = np.argsort(-np.bincount(labels), kind="stable")[:100]
    blocks = {"the class": labels[:, None] == common}
    if tables := evidence.on_candidates([*evidence.online, *evidence.offline][:16]):
        out = ~np.array([table.member for table in tables])[:, rows]
        margins = np.array([margin(table.values[rows, 0], labels) for table in tables])
        blocks["how hard the records are"] = ((margins * out).sum(0) / out.sum(0).clip(1))[:, None]
    names = [*case.feature_names, *(n for n, block in blocks.items() for _ in block.T)]
    blind = blind_test(np.hstack([features, *blocks.values()], dtype=np.float32), member[rows])
    telling = [
        names[i] for i in np.argsort(-blind.contrast) if blind.contrast[i] > TELLING_CONTRAST
    ]
    return blind, list(dict.fromkeys(telling))[:5]


def summarise(
    case: Case,
    outcomes: dict[str, Outcome],
    metrics: pd.DataFrame,
    control: tuple[Blind, list[str]],
    settings: AuditSettings,
) -> dict[str, Any]:
    """It holds no record, id or path, and the report shows nothing else."""
    (row,), member = metrics[metrics["headline"]].to_dict("records"), case.truth.member
    headline, (blind, differing) = row["attack"], control
    scores = outcomes[headline].scores
    reference_accuracy, accuracy_p = _reference_accuracy(case, outcomes[headline].online)
    everyone = {name: outcome.scores for name, outcome in outcomes.items()}
    judgement = judge(member, everyone, headline, blind, accuracy_p)
    sound = judgement.verdict != "confounded"
    return {
        "format_version": FORMAT_VERSION,
        "verdict": judgement.verdict,
        "cause": judgement.cause,
        "attack": headline,
        "chosen_on_references": outcomes[headline].rehearsed is not None and len(outcomes) > 1,
        "p_value": judgement.p_value,
        "level": LEAK_LEVEL,
        **{name: row[name] for name in row if name.startswith(("auc", "tpr_at", "too_few"))},
        "base_rate": settings.base_rate,
        **_precisions(row, settings.base_rate),
        "epsilon_lower_bound": epsilon_lower_bound(member, scores) if sound else None,
        "gate": _gate(row["tpr_at_fpr_0.01"], sound, settings.fail_above),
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
            "test_accuracy": reference_accuracy,
        },
        "controls": {
            name: {"p_value": p, "level": CONTROL_LEVELS[name], "passed": p > CONTROL_LEVELS[name]}
            for name, p in judgement.controls.items()
        },
        "blind_auc": blind.auc,
        "differing": differing if judgement.cause == "blind" else [],
        **_groups(case, scores),
        "caveats": case.caveats,
        "settings": settings.model_dump(mode="json", exclude=UNSTATED, exclude_defaults=True)
        | {"seed": settings.seed},
        "hashes": case.hashes,
        "versions": _versions(case.model),
    }


def _right(table: Any) -> Any:
    return table.values[:, 0].argmax(axis=1) == table.labels


def _reference_accuracy(case: Case, online: bool) -> tuple[float | None, float | None]:
    evidence = case.evidence
    references = evidence.online if online or not evidence.offline else evidence.offline
    if not references:
        return None, None
    held_out = ~trained_on(references)[:, : evidence.count]
    rows = ~case.truth.member & held_out.any(axis=0)
    if not rows.any():
        return None, None
    theirs = np.array([_right(table) for table in evidence.on_candidates(references)])
    return accuracy_test(
        _right(evidence.target["logits"])[rows], theirs[:, rows], held_out[:, rows]
    )


def _precisions(row: dict[str, Any], base_rate: float) -> dict[str, float | None]:
    return {
        f"precision_at_fpr_{fpr:g}{end}": None
        if row[f"too_few_nonmembers_{fpr:g}"]
        else precision(row[f"tpr_at_fpr_{fpr:g}{end}"], fpr, base_rate)
        for fpr in FPRS
        for end in ("", "_low", "_high")
    }


def _gate(tpr: float, sound: bool, limit: float | None) -> dict[str, Any] | None:
    return None if limit is None else {"fail_above": limit, "passed": sound and tpr <= limit}


def _groups(case: Case, scores: Floats) -> dict[str, Any]:
    member, about = case.truth.member, case.truth.about
    threshold = Roc.of(member, scores).threshold_at(FPRS[0])
    classes = np.array(case.class_names)[case.evidence.target["logits"].labels]
    groups = about["group"].to_numpy() if "group" in about else None
    return {
        "by_class": risk_by_group(member, scores, threshold, classes),
        "by_group": None if groups is None else risk_by_group(member, scores, threshold, groups),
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
