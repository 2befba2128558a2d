"""The worst result over attacks, classes and groups."""

import numpy as np
import pytest

from miaudit.evaluation.roc import Roc
from miaudit.evaluation.significance import excess_p_value
from miaudit.evaluation.subgroups import find_subgroups
from miaudit.evaluation.worst_case import Scored, find_worst_case, pooled_roc

RECORDS = 6_000
RARE = np.arange(RECORDS) < 160


def model(rng, lead=0.0, offset=0.0):
    """Members score `lead` higher, so the TPR at 1% FPR is Φ(lead − 2.326)."""
    member = rng.random(RECORDS) < 0.5
    return Scored(member, rng.normal(size=RECORDS) + lead * member + offset)


def worst_case(target, references, classes):
    subgroups = find_subgroups("class", classes, target["a"].member, None)
    return find_worst_case(target, references, "a", subgroups)


def test_split_ties_are_the_mean_over_random_orders():
    rng = np.random.default_rng(0)
    member = rng.random(300) < 0.5
    scores = (rng.integers(3, size=300) + member).clip(max=2).astype(float)
    drawn = [Roc.of(member, scores + rng.random(300) / 2) for _ in range(2_000)]
    split = Roc.of(member, scores).with_ties_split()
    for fpr in (0, 0.01, 0.2, 0.5, 1):
        assert split.tpr_at(fpr) == pytest.approx(
            np.mean([r.tpr_at(fpr) for r in drawn]), abs=0.006
        )


def test_without_ties_splitting_changes_nothing():
    scored = model(np.random.default_rng(0), 1)
    assert pooled_roc([scored]).tpr_at(0.01) == Roc.of(scored.member, scored.scores).tpr_at(0.01)


def test_the_test_for_an_excess_keeps_its_level_with_few_records():
    rng = np.random.default_rng(0)
    baseline = pooled_roc([model(rng, 1) for _ in range(10)])
    samples = (model(rng, 1).of(slice(120)) for _ in range(600))
    chances = np.array([excess_p_value(pooled_roc([each]), baseline, 0.01) for each in samples])
    assert 0.02 < (chances <= 0.05).mean() <= 0.065


def test_the_highest_of_many_equal_findings_is_not_taken_for_the_worst():
    rng, classes = np.random.default_rng(0), np.arange(RECORDS) % 40
    chosen = []
    for _ in range(30):
        first = model(rng)
        target = {name: Scored(first.member, rng.normal(size=RECORDS)) for name in "abc"}
        chosen.append(worst_case(target, {}, classes).worst)
    assert sum(each.subgroup is not None or each.attack != "a" for each in chosen) <= 3


def test_a_class_has_its_own_threshold_and_references_narrow_its_interval():
    rng = np.random.default_rng(0)
    # No record of the rare class reaches the threshold of all records.
    target, *references = (model(rng, 2.326 * RARE, -9 * RARE) for _ in range(9))
    alone, pooled = (
        worst_case({"a": target}, {"a": each}, RARE).worst for each in ([], references)
    )
    assert (alone.subgroup.name, pooled.subgroup.name, pooled.references) == ("True", "True", 8)
    assert pooled.interval[0] < 0.5 < pooled.interval[1]
    assert np.ptp(pooled.interval) < np.ptp(alone.interval) / 2


def test_references_that_leak_less_do_not_dilute_the_targets_class():
    rng = np.random.default_rng(0)
    target, references = model(rng, 3 * RARE), [model(rng) for _ in range(8)]
    worst = worst_case({"a": target}, {"a": references}, RARE).worst
    assert (worst.references, worst.tpr > 0.4) == (0, True)


def test_a_small_group_cannot_be_worked_out_from_the_others_and_still_counts():
    member, groups = np.arange(2_000) % 2 == 0, np.repeat(["big", "mid", "rare"], [1_900, 90, 10])
    found = [(g.name, len(g.rows), g.listed) for g in find_subgroups("group", groups, member, None)]
    assert found == [("big", 1_900, True), ("mid", 90, False), (None, 100, True), (None, 10, False)]


def test_a_group_of_few_people_is_measured_and_not_named():
    member, people = np.arange(400) % 2 == 0, np.arange(400) // 100
    found = find_subgroups("class", people, member, ids=people)
    assert [(each.name, each.listed) for each in found] == [(None, False)] * 4
