"""The evaluation stage: where an attack's scores meet the target's membership."""

import logging
from typing import Any

import numpy as np

from miaudit.arrays import Floats, Mask
from miaudit.data.membership import load_membership
from miaudit.evaluation.metrics import measure
from miaudit.evaluation.roc import Roc
from miaudit.signals.table import load_table
from miaudit.specs import EvaluationSpec
from miaudit.store.entries import Store

log = logging.getLogger(__name__)

FILE = "scores.npz"


def evaluate(store: Store, specs: list[EvaluationSpec]) -> None:
    for spec in specs:
        if not store.has("evaluations", spec.key):
            _evaluate(store, spec)


def load_metrics(store: Store, key: str) -> dict[str, Any]:
    return store.facts("evaluations", key)["metrics"]


def load_outcome(store: Store, key: str) -> tuple[Mask, Floats]:
    """The candidates' membership, and their scores."""
    with np.load(store.file("evaluations", key, FILE)) as saved:
        return saved["member"], saved["score"]


def _evaluate(store: Store, spec: EvaluationSpec) -> None:
    member = load_membership(store, spec.split)
    with np.load(store.file("attacks", spec.attack, FILE)) as saved:
        scores, rehearsal = saved["target"], Roc.of(saved["rehearsal_member"], saved["rehearsal"])
    table = load_table(store, spec.target_logits)
    correct = table.values[:, 0].argmax(axis=1) == table.labels
    target = store.facts("models", spec.target)
    metrics: dict[str, Any] = {
        **measure(member, scores, rehearsal, spec.fprs),
        **_costs(store, spec),
        "train_accuracy": correct[member].mean(),
        "test_accuracy": correct[~member].mean(),
        "duplicates": store.facts("splits", spec.split)["duplicates"],
        **{name: target[name] for name in ("noise_multiplier", "epsilon") if name in target},
    }
    with store.create("evaluations", spec.key) as entry:
        np.savez(entry.folder / FILE, record=table.records, member=member, score=scores)
        entry.facts["metrics"] = metrics
    log.debug("Evaluated %s: AUC %.3f", spec.attack, metrics["auc"])


def _costs(store: Store, spec: EvaluationSpec) -> dict[str, float]:
    """Everything that the scores need is charged, whoever else uses it and whenever it ran."""
    models = [store.facts("models", key) for key in spec.models]
    work = [*models, *(store.facts("scores", key) for key in spec.tables)]
    work.append(store.facts("attacks", spec.attack))
    return {
        "models_trained": len(models),
        "threshold_models": len(spec.threshold_models),
        "target_queries": sum(job["queries"] for job in work if job.get("asked") == spec.target),
        "seconds": sum(job["seconds"] for job in work),
        "training_seconds": sum(model["seconds"] for model in models),
    }
