"""The controls of an audit without a hold-out: is the target a model of the audited recipe?

The target trained on every candidate, so it is compared with the fold models on their members.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from miaudit.arrays import auc
from miaudit.attacks.folds import paired, sides
from miaudit.config.tasks import task_class
from miaudit.data.people import Units
from miaudit.evaluation import controls
from miaudit.evaluation.running_controls import Controls, Expected, size_control
from miaudit.evaluation.subgroups import Subgroup
from miaudit.evaluation.worst_case import FPR, Scored, pooled_roc
from miaudit.signals.table import load_table
from miaudit.signals.zeros import common_floor, floored, least_values
from miaudit.specs import VerdictSpec
from miaudit.store.entries import Store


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
    by_record = np.array([table.member for table in tables[1:]], bool)
    # The tests are by unit, since a person's records are alike.
    fits = np.array([units.mean(each) for each in task.fit(margins)])
    if not task.has_direction:
        rise = margins[1:][by_record].mean(axis=0) - margins[1:][~by_record].mean(axis=0)
        margins = margins * np.where(rise < 0, -1, 1)
    margins = units.mean(margins.mean(axis=2).T).T
    inside, member = by_record[:, units.starts], sides(len(units))

    fit = None
    named: dict[str, float | None] = {}
    if task.utility_name:  # bare outputs have none
        utilities = np.array([task.utility(each, labels) for each in values])
        on_members = float(utilities[1:].mean(where=by_record))
        named = {f"train_{task.utility_name}": on_members, f"test_{task.utility_name}": None}
        utilities = units.mean(utilities.T).T
        fit = controls.utility_test(utilities[0], utilities[1:], inside)
        if spec.substitute:
            fit = float(controls.beats_chance(task.utility, values[0], labels))
    # The test compares models on the records outside its masks: here, on their common members.
    agreement = controls.agreement_test(fits[0], np.zeros(len(units), bool), fits[1:], ~inside)

    count = len(spec.folds)
    if spec.references:
        margins = margins - margins[1 + count :].mean(axis=0, where=~inside[count:])
    of_folds = Scored(member, paired(margins[1 : 1 + count], inside[:count]))
    of_target = replace(of_folds, scores=paired(margins[1 : 1 + count], inside[:count], margins[0]))
    p_values = {
        "fit": fit,
        "expected_leak": controls.expected_leak_test(of_target, [of_folds]),
        "excess_leak": _excess_leak_test(of_target, of_folds, subgroups),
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


def _excess_leak_test(target: Scored, folds: Scored, subgroups: Sequence[Subgroup]) -> float:
    """Whether the target leaks far more than the fold models, overall or in some subgroup."""
    in_subgroups = (
        controls.expected_leak_test(folds.of(each.rows), [target.of(each.rows)]) * len(subgroups)
        for each in subgroups
    )
    return min([controls.expected_leak_test(folds, [target]), *in_subgroups])
