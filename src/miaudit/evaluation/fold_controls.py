"""The controls of an audit without a hold-out: is the target a model of the audited recipe?

The target trained on every candidate, so it is compared with the fold models on their members.
"""

from collections.abc import Sequence

import numpy as np

from miaudit.arrays import Floats, Ints, Mask, auc, share_below
from miaudit.attacks.folds import paired, sides
from miaudit.config.tasks import task_class
from miaudit.data.people import Units
from miaudit.evaluation import controls
from miaudit.evaluation.running_controls import Controls, Expected, size_control, utility_control
from miaudit.evaluation.subgroups import Subgroup
from miaudit.evaluation.worst_case import FPR, Scored, pooled_roc
from miaudit.signals.table import load_table
from miaudit.signals.zeros import common_floor, floored, least_values
from miaudit.specs import VerdictSpec
from miaudit.store.entries import Store

# In AUC. The target has more data than a fold model, so it fits every record a little better.
TOLERATED_EXCESS = 0.04


def run_fold_controls(
    store: Store, spec: VerdictSpec, units: Units, subgroups: Sequence[Subgroup]
) -> Controls:
    """Compare the target's fit, predictions and leak with those of the recipe's models."""
    tables = [load_table(store, key) for key in (spec.target, *spec.folds, *spec.references)]
    task, labels = task_class(tables[0].task), tables[0].labels
    floor = common_floor(map(least_values, tables))
    values = [floored(table, floor).values[:, :1] for table in tables]
    margins = np.array([task.margin(task.signal(each, labels)) for each in values])
    margins = margins.reshape(len(values), len(labels), -1)  # a column for each output
    inside = np.array([table.member for table in tables[1:]], bool)
    count = len(spec.folds)
    # The tests are by unit, since a person's records are alike.
    in_folds = inside[:count, units.starts]
    named: dict[str, float | None] = {}
    fit = None
    if task.utility_name:  # bare outputs have none
        utilities = np.array([task.utility(each, labels) for each in values[: 1 + count]])
        slack = _effect_of_size(utilities[1:], inside[:count]) if task.has_tokens else 0
        on_members, fit = utility_control(
            utilities, np.ones(len(labels), bool), inside[:count], units, slack
        )
        if spec.substitute and task.needs_labels:
            fit = float(controls.beats_chance(task.utility, values[0], labels))
        named = {f"train_{task.utility_name}": on_members, f"test_{task.utility_name}": None}
    own, *theirs = map(units.mean, task.fit(margins[: 1 + count]))
    # The test compares models on the records outside its masks: here, on their common members.
    agreement = controls.agreement_test(own, np.zeros(len(own), bool), np.array(theirs), ~in_folds)

    scores = margins[: 1 + count]
    if spec.references:
        scores = _calibrated(scores, margins[1 + count :], inside[count:], task.has_direction)
    own, *theirs = map(units.mean, scores.mean(axis=2))
    member = sides(len(units))
    of_folds = Scored(member, paired(np.array(theirs), in_folds))
    of_target = Scored(member, paired(np.array(theirs), in_folds, own))
    by_model = _areas_by_model(np.array(theirs), in_folds, of_folds.scores[~member])
    p_values = {
        "fit": fit,
        "expected_leak": controls.expected_leak_test(of_target, [of_folds], by_model),
        "excess_leak": _excess_leak_test(of_target, of_folds, by_model, subgroups),
        "agreement": agreement,
        "size": None if spec.substitute else size_control(store, spec),
    }
    run = {name: p_value for name, p_value in p_values.items() if p_value is not None}
    expected = Expected(
        attack="calibrated margin",
        auc=auc(member, of_folds.scores),
        tpr=pooled_roc([of_folds]).tpr_at(FPR),
        target_auc=auc(member, of_target.scores),
    )
    return Controls(run, None, [], named, expected if spec.references else None, of_folds=True)


def _effect_of_size(utilities: Floats, inside: Mask) -> float:
    """Return about how much better fold models fit their members for having fewer to memorise."""
    gap = utilities.mean(where=inside) - utilities.mean(where=~inside)
    return float(max(gap, 0) * (1 - inside.mean()))


def _calibrated(margins: Floats, references: Floats, inside: Mask, rises: bool) -> Floats:
    """Subtract each record's margin under the references that left it out.

    Unless training is known to make the margin rise, the references also give its direction.
    """
    out = references.mean(axis=0, where=~inside[..., None])
    if rises:
        return margins - out
    return (margins - out) * np.sign(references.mean(axis=0, where=inside[..., None]) - out)


def _areas_by_model(scores: Floats, inside: Mask, nonmembers: Floats) -> Floats:
    """Return each fold model's AUC: its own members against the pooled non-members."""
    members = (own[used] for own, used in zip(scores, inside, strict=True))
    return np.array([share_below(each, nonmembers).mean() for each in members])


def _excess_leak_test(
    target: Scored, folds: Scored, by_model: Floats, subgroups: Sequence[Subgroup]
) -> float:
    """Whether the target leaks far more than the fold models, overall or in some subgroup."""

    def test(rows: Ints | slice) -> float:
        pair = folds.of(rows), [target.of(rows)]
        return controls.expected_leak_test(*pair, by_model, TOLERATED_EXCESS)

    return min([test(slice(None)), *(test(each.rows) * len(subgroups) for each in subgroups)])
