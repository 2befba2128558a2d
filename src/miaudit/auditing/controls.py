"""Running the controls on an audit's predictions. They see the target's membership."""

from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Floats, Mask, auc, loss_of_margin, margin
from miaudit.auditing.attacking import Outcome, choose_headline
from miaudit.auditing.case import Case
from miaudit.auditing.evidence import is_right
from miaudit.evaluation import controls
from miaudit.evaluation.blind import blind_test
from miaudit.evaluation.significance import leak_p_value
from miaudit.evaluation.worst_case import FPR, Scored, pooled_roc
from miaudit.signals.table import ScoreTable

BLIND_RECORDS = 60_000
TELLING_CONTRAST = 4.0
MOST_REFERENCES = 16  # more would add time, and no power


@dataclass(frozen=True)
class Expected:
    """What one attack finds in the references, beside its AUC on the target."""

    attack: str
    auc: float
    tpr: float
    target_auc: float


@dataclass(frozen=True)
class Controls:
    p_values: dict[str, float]
    """Of those that could run. One that has no p-value gives 0 or 1."""
    blind_auc: float
    differing: list[str]
    """The columns in which the members and the non-members differ most."""
    train_accuracy: float | None
    """The references', on those of the target's members that they trained on."""
    test_accuracy: float | None
    """The references', on those of the target's non-members that they did not train on."""
    expected: Expected | None


def run_controls(case: Case, outcomes: dict[str, Outcome], headline: str) -> Controls:
    evidence, member = case.evidence, case.truth.member
    target = evidence.target["logits"]
    tables = evidence.on_candidates((evidence.online or evidence.offline)[:MOST_REFERENCES])
    inside = np.array([table.member for table in tables], bool).reshape(-1, len(member))
    margins = np.array([_margin(table) for table in tables]).reshape(inside.shape)
    right = np.array([is_right(table) for table in tables]).reshape(inside.shape)

    def accuracy(side: Mask, used: Mask) -> tuple[float, float] | tuple[None, None]:
        if not (rows := side & used.any(axis=0)).any():
            return None, None
        return controls.accuracy_test(is_right(target)[rows], right[:, rows], used[:, rows])

    blind_auc, blind, differing = _blind_control(case, margins, ~inside)
    (train_accuracy, fit), (test_accuracy, held_out) = (
        accuracy(member, inside),
        accuracy(~member, ~inside),
    )
    if fit is None or case.stands_in:
        predicted = target.values[member, 0].argmax(axis=1)
        fit = float(not controls.is_no_better_than_chance(predicted, target.labels[member]))
    swapped = leak_p_value(~member, outcomes[headline].scores)
    p_values = {"blind": blind, "swapped": swapped, "fit": fit, "accuracy": held_out}
    expected = None
    if tables and not case.stands_in:
        own, theirs = (np.exp(-loss_of_margin(each)) for each in (_margin(target), margins))
        expected, p_values["expected_leak"] = _expected_leak(member, outcomes)
        p_values["agreement"] = controls.agreement_test(own, member, theirs, inside)
        if len(evidence.online) >= 4 and not evidence.labels_only:
            p_values["refit"] = float(not controls.is_the_references_mean(own, theirs))
    run = {name: p_value for name, p_value in p_values.items() if p_value is not None}
    return Controls(run, blind_auc, differing, train_accuracy, test_accuracy, expected)


def _margin(table: ScoreTable) -> Floats:
    return margin(table.values[:, 0], table.labels)


def _expected_leak(
    member: Mask, outcomes: dict[str, Outcome]
) -> tuple[Expected, float] | tuple[None, None]:
    """Online references are preferred, since they have the target's size and its candidates."""
    calibrated = {name: own for name, own in outcomes.items() if own.shadow and own.models}
    usable = {name: own for name, own in calibrated.items() if own.online} or calibrated
    if not usable:
        return None, None
    outcome = outcomes[name := choose_headline(usable)]
    assert outcome.shadow is not None
    references = [each.of() for each in outcome.references] or [outcome.shadow]
    expected = Expected(
        name,
        float(np.mean([auc(each.member, each.scores) for each in references])),
        pooled_roc(references).tpr_at(FPR),
        auc(member, outcome.scores),
    )
    return expected, controls.expected_leak_test(Scored(member, outcome.scores), references)


def _blind_control(case: Case, margins: Floats, out: Mask) -> tuple[float, float, list[str]]:
    """The AUC and p-value of a classifier that sees all but the target, and what it relies on."""
    member = case.truth.member
    features = np.zeros((len(member), 0)) if case.features is None else case.features
    features = features[:BLIND_RECORDS]
    rows = slice(len(features))
    labels = case.evidence.target["logits"].labels[rows]
    common = np.argsort(-np.bincount(labels), kind="stable")[:100]
    blocks = {"the class": labels[:, None] == common}
    if len(margins):
        difficulty = (margins * out).sum(axis=0) / out.sum(axis=0).clip(1)
        blocks["how hard the records are"] = difficulty[rows, None]
    names = [*case.feature_names, *(n for n, block in blocks.items() for _ in block.T)]
    blind = blind_test(np.hstack([features, *blocks.values()], dtype=np.float32), member[rows])
    telling = [
        names[i] for i in np.argsort(-blind.contrast) if blind.contrast[i] > TELLING_CONTRAST
    ]
    return blind.auc, blind.p_value, list(dict.fromkeys(telling))[:5]
